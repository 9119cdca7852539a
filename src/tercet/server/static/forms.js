// Forms and dialogs. One that is refused says why, and keeps what was typed.

import { onLeave } from "./address.js";
import { announce, h, put } from "./dom.js";
import { choicesOf, valueEditor } from "./editors.js";

/** Show why a form was refused, or nothing, and mark the fields that this names. */
export function showProblem(form, message = "") {
  put(form.querySelector(".problem"), message);
  const words = new Set(message.match(/[\p{L}\p{N}_]+/gu));
  for (const field of form.querySelectorAll("[data-field]"))
    field.setAttribute("aria-invalid", words.has(field.dataset.field));
}

/** A form that is disabled while `submit` is at work. That gets the button that was pressed. */
export function form(body, buttons, submit) {
  const problem = h("p.problem", { role: "alert" });
  const fields = h("fieldset", null, body, problem, h("div.buttons", null, buttons));
  async function onsubmit(event) {
    event.preventDefault();
    const focused = document.activeElement;
    fields.disabled = true;
    showProblem(element);
    try {
      await submit(event.submitter);
    } catch (error) {
      showProblem(element, error.message);
      // The reader has gone elsewhere meanwhile.
      if (!element.isConnected) announce(error.message);
    }
    fields.disabled = false;
    if (problem.textContent)
      (element.querySelector("[aria-invalid=true]:not(div)") ?? focused).focus();
  }
  // After a first click the next question may move under the pointer, and a second would answer it.
  const onclick = (event) =>
    event.detail > 1 && event.target.matches("button") && event.preventDefault();
  const element = h("form", { onsubmit, onclick }, fields);
  return element;
}

/** A form for an answer of this shape. `send` gets its JSON text. */
export function answerForm(shape, send) {
  const choices = choicesOf(shape);
  if (choices?.length <= 5) {
    const button = ([text, value]) =>
      h(value === "true" ? "button.primary" : "button", { value, "data-acts": true }, text);
    return form(null, choices.map(button), (pressed) => send(pressed.value));
  }
  const { element, read } = valueEditor(shape, "The answer");
  const button = h("button.primary", { "data-acts": true }, "Answer");
  return form(element, button, () => send(read()));
}

/**
 * Open a dialog, whose title should name what it acts on. It closes when the reader leaves the
 * address, or when `submit` succeeds. Text that `submit` returns is shown as a confirmation.
 */
export function openDialog(title, body, verb, submit, tone = "primary") {
  const open = new AbortController();
  const close = h("button", { type: "button", onclick: () => dialog.close() }, "Close");
  const content = form(body, [close, h(`button.${tone}`, null, verb)], async () => {
    const done = await submit();
    dialog.close();
    if (typeof done === "string") announce(done);
  });
  const onclose = () => {
    open.abort();
    dialog.remove();
  };
  const dialog = h("dialog", { "aria-label": title, onclose }, h("h2", null, title), content);
  onLeave(open.signal, () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
