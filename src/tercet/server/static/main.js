// The page's entry: shows the run that the address names, beside the list of runs.

import { connection, setToken } from "./api.js";
import { h, put } from "./dom.js";
import { openDialog } from "./forms.js";
import { showList } from "./list.js";
import { showRun } from "./run.js";

const main = document.querySelector("#run");
const offline = document.querySelector("#offline");
const list = showList(document.querySelector("#runs"));
let showing = null;

function route() {
  const id = new URLSearchParams(location.hash.slice(1)).get("run");
  showing?.abort();
  showing = new AbortController();
  document.title = id ? `${id} · tercet` : "tercet";
  list.select(id);
  main.scrollTop = 0;
  if (id) {
    showRun(main, id, showing.signal, list.refresh);
  } else {
    const hint = "Choose one to see what it has done, what it waits for, and to step in.";
    put(main, h("div.blank", null, h("h1", null, "No run is open"), h("p", null, hint)));
  }
}

connection.addEventListener("offline", () => {
  put(offline, "The server cannot be reached. Trying again…").hidden = false;
});
connection.addEventListener("online", () => (offline.hidden = true));
connection.addEventListener("unauthorized", () => {
  if (document.querySelector("dialog[open]")) return;
  const input = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
  const body = h("label", null, "The token that the server was started with", input);
  openDialog("This server needs a token", body, "Continue", () => setToken(input.value.trim()));
});
addEventListener("hashchange", route);
route();
