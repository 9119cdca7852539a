// The dialogs that change a run's course.

import { go } from "./address.js";
import { act, isRefusal, newId, post } from "./api.js";
import { h, put } from "./dom.js";
import { typeName, valueEditor } from "./editors.js";
import { openDialog } from "./forms.js";

const quote = JSON.stringify;
const note = (text) => h("p.quiet", null, text);

/** By run and channel, the editor of a message that is not sent yet. It outlasts its dialog. */
const drafts = new Map();
/** The same for the last message that was stored, which the run may yet refuse. */
const stored = new Map();
/** By run, channel and value, each send whose reply never came. Repeating it delivers it once. */
const unconfirmed = new Map();

/** Whether the run has read the message yet. */
async function deliver(run, channel, value) {
  const key = quote([run.id, channel, value]);
  if (!unconfirmed.has(key)) unconfirmed.set(key, { id: newId(), since: run.last_entry });
  const { id, since } = unconfirmed.get(key);
  const members = { channel: quote(channel), value, message_id: quote(id) };
  try {
    const { is_read } = await post("inspector/-/send", { run: run.id, since, wait: 2 }, members);
    unconfirmed.delete(key);
    return is_read;
  } catch (error) {
    if (isRefusal(error)) unconfirmed.delete(key);
    else error.message += " If you send it again, it is delivered only once.";
    if (error.type === "Timeout")
      error.message = `The channel ${channel} is full, so this was not sent. Send it again when the run has read from that channel.`;
    throw error;
  }
}

/** With `refused`, a channel's name, the dialog opens on the last message that was sent there. */
export function send(run, done, refused) {
  const awaited = run.channels.find(({ name }) => run.awaited.includes(name)) ?? run.channels[0];
  const guess = refused ?? awaited?.name ?? run.awaited.find((name) => /^[^$\s]+$/.test(name));
  const channel = h("input", { list: "channels", required: true, value: guess, oninput: fit });
  const names = run.channels.map(({ name }) => h("option", { value: name }));
  const slot = h("div.slot");
  let key;
  function fit() {
    const { name, shape } = run.channels.find(({ name }) => name === channel.value) ?? {};
    key = quote([run.id, name]);
    const editor = drafts.get(key) ?? (refused && stored.get(key));
    drafts.set(key, editor || valueEditor(shape, "The message"));
    const title = h("span", null, "Message", h("small", null, typeName(shape)));
    put(slot, title, drafts.get(key).element);
  }
  if (refused) drafts.delete(quote([run.id, refused]));
  fit();
  const body = [
    h("label", null, "Channel", channel),
    h("datalist", { id: "channels" }, names),
    slot,
  ];
  openDialog(`Send a message to ${run.id}`, body, "Send", async () => {
    const editor = drafts.get(key);
    const isRead = await deliver(run, channel.value, editor.read());
    stored.set(key, editor);
    drafts.delete(key);
    done();
    return isRead
      ? `${run.id} has read the message.`
      : `The message is stored. ${run.id} has not read it yet.`;
  });
}

/** The entry before the calls whose errors ended a run, if any did. A later one copies the error. */
export function beforeFailure(run, steps) {
  const within = (error) =>
    error ? [error, ...[error.cause, ...(error.members ?? [])].flatMap(within)] : [];
  const starts = within(run.error).flatMap(({ type, message }) => {
    // A step has only the start of its error.
    const start = (message ? `${type}: ${message}` : type).split("\n")[0].slice(0, 60);
    return steps.findLast((step) => !step.void && step.error?.startsWith(start))?.seq ?? [];
  });
  return starts.length ? Math.min(...starts) : undefined;
}

export function fork(run, at = run.last_entry) {
  // The entry that ended a run is never copied.
  const last = run.ended ? run.last_entry - 1 : run.last_entry;
  const entry = h("input", {
    type: "number",
    min: 0,
    max: last,
    value: at > last ? last : at,
    required: true,
  });
  const id = h("input", { placeholder: "Chosen for you if empty" });
  const body = [
    note("The new run keeps the journal up to this entry. Whatever came after it is done again."),
    h("label", null, "Entry", entry),
    h("label", null, "New run id", id),
  ];
  // By entry, so that a second try after a lost reply finds the fork that the first has made.
  const chosen = {};
  const dialog = openDialog(`Fork ${run.id}`, body, "Fork", async () => {
    const typed = id.value.trim();
    const name = typed || (chosen[entry.value] ??= newId());
    const members = { at: quote(entry.valueAsNumber), run_id: quote(name) };
    await act(run.id, "fork", members).catch((error) => {
      if (typed || error.type !== "RunConflict") throw error;
    });
    if (dialog.open) go({ run: name });
    return `${name} is a fork of ${run.id}.`;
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
  async function submit() {
    await act(run.id, "cancel", { force: quote(force.checked) });
    done();
    return `${run.id} has been asked to cancel.`;
  }
  openDialog(`Cancel ${run.id}?`, body, "Cancel the run", submit, "danger");
}

export function retry(run, done) {
  const what =
    run.status === "held"
      ? "It goes on from where it is held."
      : "The step that failed runs again.";
  const body = note(`${what} Finished tasks are not repeated.`);
  openDialog(`Retry ${run.id}?`, body, "Retry", async () => {
    await act(run.id, "retry");
    done();
    return `${run.id} has been retried.`;
  });
}
