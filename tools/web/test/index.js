// One process runs all the tests, so that they share a browser.

import "./agreement.js";
import "./bases.js";
import "./lanes.js";
import "./list.js";
import "./live.js";
import "./navigation.js";
import "./report.js";
import "./serve.js";
import "./svg.js";
import "./text.js";
import "./traffic.js";
