// The page's entry: shows the page that the address names, beside the list of runs.

import { address, link, onAddress, pageName } from "./address.js";
import { connection, signIn } from "./api.js";
import { pageOpened } from "./clicks.js";
import { h, put } from "./dom.js";
import { openDialog } from "./forms.js";
import { showList } from "./list.js";
import { showRun } from "./run.js";
import { showComparison } from "./views/comparison.js";
import { showConversation } from "./views/conversation.js";
import { showFrontPage } from "./views/front.js";
import { showInbox } from "./views/inbox.js";
import { showSchedules } from "./views/schedules.js";
import { showSearch } from "./views/search.js";

const PAGES = new Map([
  ["search", showSearch],
  ["inbox", showInbox],
  ["schedules", showSchedules],
  ["thread", showConversation],
  ["fork", showComparison],
]);

const forever = new AbortController().signal;
const main = document.querySelector("main");
const offline = document.querySelector("#offline");
const list = showList(document.querySelector("#runs"), forever);
let shown = null;
let showing = null;

function route() {
  if (shown === pageName()) return;
  shown = pageName();
  showing?.abort();
  showing = new AbortController();
  const { page, run } = address();
  const own = link(PAGES.has(page) || run ? { page, run } : {});
  for (const tab of document.querySelectorAll(".tabs a"))
    tab.ariaCurrent = tab.getAttribute("href") === own ? "page" : null;
  main.scrollTop = 0;
  pageOpened();
  if (PAGES.has(page)) {
    PAGES.get(page)(main, showing.signal);
  } else if (run) {
    document.title = `${run} · tercet`;
    showRun(main, run, showing.signal, list.refresh);
  } else {
    showFrontPage(main, showing.signal);
  }
}

function askForToken() {
  if (document.querySelector("dialog.token")) return;
  const input = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
  const body = h("label", null, "The token that the server was started with", input);
  const submit = () => signIn(input.value.trim());
  openDialog("This server needs a token", body, "Continue", submit).classList.add("token");
}

connection.addEventListener("trouble", ({ detail }) => {
  put(offline, detail && `${detail} What is shown may be out of date. Trying again…`);
  offline.hidden = !detail;
});
connection.addEventListener("unauthorized", askForToken);
document.querySelector("#skip").addEventListener("click", () => main.focus());
onAddress(forever, route);
route();
