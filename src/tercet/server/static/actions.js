// The dialogs that change a run's course.

import { go } from "./address.js";
import { act } from "./api.js";
import { h, put } from "./dom.js";
import { typeName, valueEditor } from "./editors.js";
import { openDialog } from "./forms.js";

const quote = JSON.stringify;
const note = (text) => h("p.quiet", null, text);

export function send(run, done) {
  const awaited = run.channels.find(({ name }) => run.awaited.includes(name)) ?? run.channels[0];
  const guess = awaited?.name ?? run.awaited.find((name) => /^[^$\s]+$/.test(name));
  const channel = h("input", { list: "channels", required: true, value: guess, oninput: fit });
  const names = run.channels.map(({ name }) => h("option", { value: name }));
  const slot = h("div.slot");
  let editor;
  let fitted;
  function fit() {
    const shape = run.channels.find(({ name }) => name === channel.value)?.shape ?? null;
    if (shape === fitted) return;
    editor = valueEditor((fitted = shape), "The message");
    put(slot, h("span", null, "Message", h("small", null, typeName(shape))), editor.element);
  }
  fit();
  const body = [
    h("label", null, "Channel", channel),
    h("datalist", { id: "channels" }, names),
    slot,
  ];
  openDialog("Send a message", body, "Send", async () => {
    await act(run.id, "send", { channel: quote(channel.value), value: editor.read() });
    done();
  });
}

export function fork(run, at = run.last_entry) {
  const entry = h("input", {
    type: "number",
    min: 0,
    max: run.last_entry,
    value: at,
    required: true,
  });
  const id = h("input", { placeholder: "Chosen for you if empty" });
  const body = [
    note("The new run keeps the journal up to this entry. Whatever came after it is done again."),
    h("label", null, "Entry", entry),
    h("label", null, "New run id", id),
  ];
  openDialog("Fork this run", body, "Fork", async () => {
    const members = { at: quote(entry.valueAsNumber), run_id: quote(id.value.trim() || null) };
    go({ run: (await act(run.id, "fork", members)).id });
  });
}

export function cancel(run, done) {
  const force = h("input", { type: "checkbox" });
  const body =
    run.status === "held"
      ? [
          note("A held run cannot do its clean-up, such as a refund. Cancelling is final."),
          h("label", null, "End it with no clean-up", force),
        ]
      : note("Its tasks and its children are cancelled, and its clean-up runs. This is final.");
  const submit = () => act(run.id, "cancel", { force: quote(force.checked) }).then(done);
  openDialog("Cancel this run?", body, "Cancel the run", submit, "danger");
}

export function retry(run, done) {
  const what =
    run.status === "held"
      ? "It goes on from where it is held."
      : "The step that failed runs again.";
  const submit = () => act(run.id, "retry").then(done);
  openDialog("Retry this run?", note(`${what} Finished tasks are not repeated.`), "Retry", submit);
}
