// One process runs all the tests, so that they share a browser.

import "./php.js";
import "./report.js";
import "./serve.js";
import "./svg.js";
import "./text.js";
