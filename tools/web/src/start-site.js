// Starts a page of `prof serve`, or an overview or a comparison that was written as a file.

import { showComparison } from "./compare.js";
import { embeddedText } from "./dom.js";
import { showEndpoint } from "./endpoint.js";
import { showList } from "./list.js";
import { showOverview } from "./overview.js";
import { showFailure } from "./widgets.js";

async function startSite() {
  const { page, data, server } = JSON.parse(embeddedText());
  const endpoint = new URLSearchParams(location.search).get("endpoint") ?? "";
  if (page === "list") showList(data, server);
  else if (page === "comparison") showComparison(data, server);
  else if (page === "endpoint") await showEndpoint(data, server);
  else if (Object.hasOwn(data.endpoints, endpoint)) await showEndpoint(data.endpoints[endpoint], server);
  else showOverview(data, server);
}

await startSite().catch(showFailure);
