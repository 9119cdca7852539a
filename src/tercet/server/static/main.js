// The page's entry: shows the page that the address names, beside the list of runs.

import { address, onAddress, pageName } from "./address.js";
import { connection, signIn } from "./api.js";
import { h, put } from "./dom.js";
import { openDialog } from "./forms.js";
import { showList } from "./list.js";
import { showRun } from "./run.js";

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
  const { run } = address();
  document.title = run ? `${run} · tercet` : "tercet";
  main.scrollTop = 0;
  if (run) {
    showRun(main, run, showing.signal, list.refresh);
  } else {
    const hint = "Choose one to see what it has done, what it waits for, and to step in.";
    put(main, h("div.blank", null, h("h1", null, "No run is open"), h("p", null, hint)));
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
