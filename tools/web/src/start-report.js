// Starts the page of `prof report`.

import { embeddedText } from "./dom.js";
import { showReport } from "./report.js";
import { showFailure } from "./widgets.js";

await showReport(embeddedText()).catch(showFailure);
