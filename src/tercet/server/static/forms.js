// Forms that fit a type. A shape is the codec's description of one; see codec/_shapes.py.
// An editor has an `element`, and `read()`, which gives JSON text or throws what is wrong.

import { jsonObject } from "./api.js";
import { h, put } from "./dom.js";

const quote = JSON.stringify;
const NUMBERS = { int: /^-?(0|[1-9]\d*)$/, float: /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/ };

export const typeName = (shape) => (shape == null ? "any value" : (shape.name ?? shape));

/** The label and JSON of each value of a type that has only a few. */
function choicesOf(shape) {
  if (shape === "bool")
    return [
      ["Yes", "true"],
      ["No", "false"],
    ];
  if (shape === "None") return [["None", "null"]];
  const values = shape?.kind === "enum" ? shape.names : shape?.values;
  if (values) return values.map((value) => [String(value), quote(value)]);
  const parts = shape?.kind === "union" ? shape.of.map(choicesOf) : [null];
  return parts.every(Boolean) ? parts.flat() : null;
}

function editor(shape, label) {
  const choices = choicesOf(shape);
  if (choices) {
    const options = choices.map(([text, value]) => h("option", { value }, text));
    const element = h(
      "select",
      { "aria-label": label },
      h("option", { value: "" }, "Choose…"),
      options,
    );
    return { element, read: () => element.value || undefined };
  }
  const given = shape?.kind === "union" ? shape.of.filter((each) => each !== "None") : [];
  if (given.length === 1) return editor(given[0], label);
  if (shape?.fields) return fieldsEditor(shape);

  if (shape?.kind === "secret") return secretEditor(label);

  const isText = shape === "str";
  const pattern = NUMBERS[shape];
  const loose = shape == null || shape.kind === "stdlib";
  const placeholder = isText
    ? ""
    : loose
      ? "Text, or JSON"
      : typeName(shape) + (pattern ? "" : ", as JSON");
  const element = h(pattern ? "input" : "textarea", { "aria-label": label, placeholder, rows: 1 });
  element.classList.toggle("code", !isText && !loose);
  function read() {
    const text = element.value.trim();
    if (!(isText ? element.value : text)) return undefined;
    if (isText) return quote(element.value);
    if (pattern && !pattern.test(text)) {
      throw new Error(
        `${label} must be a ${shape === "int" ? "whole number" : "number, such as 1.5"}.`,
      );
    }
    try {
      JSON.parse(text);
      return text;
    } catch (error) {
      // What begins like JSON is more likely a slip than text.
      if (loose && !/^["[{]/.test(text)) return quote(element.value);
      throw new Error(`${label} is not valid JSON: ${error.message}`);
    }
  }
  return { element, read };
}

function secretEditor(label) {
  const element = h("input", { "aria-label": label, type: "password", autocomplete: "off" });
  return { element, read: () => (element.value ? quote(element.value) : undefined) };
}

/** What a box that was left empty stands for, if anything. */
function blank(shape) {
  if (shape?.kind === "union" && shape.of.includes("None")) return "null";
  return shape === "str" ? '""' : shape?.fields && !shape.required?.length ? "{}" : undefined;
}

function demand(text, shape, label) {
  const value = text ?? blank(shape);
  if (value === undefined) throw new Error(`${label} needs a value.`);
  return value;
}

function fieldsEditor({ fields, required = [], defaults = {} }) {
  const parts = Object.entries(fields).map(([name, shape]) => ({
    name,
    shape,
    ...editor(shape, name),
  }));
  const rows = parts.map(({ name, element }) => {
    const note = Object.hasOwn(defaults, name) ? `default ${quote(defaults[name])}` : "optional";
    return [h("span", null, name, !required.includes(name) && h("small", null, note)), element];
  });
  function read() {
    const texts = parts.map((part) => part.read());
    if (texts.every((text) => text === undefined)) return undefined;
    const members = parts.map(({ name, shape }, index) => [
      name,
      required.includes(name) ? demand(texts[index], shape, name) : texts[index],
    ]);
    return jsonObject(Object.fromEntries(members));
  }
  return { element: h("div.fields", null, rows), read };
}

/** An editor for a whole value, whose `read` always gives one. */
export function valueEditor(shape, label) {
  const { element, read } = editor(shape, label);
  return { element, read: () => demand(read(), shape, label) };
}

/** A form that is submitted once. If that fails, it says why and keeps what was typed. */
function form(body, buttons, submit) {
  const problem = h("p.problem", { role: "alert" });
  const fields = h("fieldset", null, body, problem, h("div.buttons", null, buttons));
  async function onsubmit(event) {
    event.preventDefault();
    fields.disabled = true;
    try {
      put(problem);
      await submit(event.submitter);
    } catch (error) {
      put(problem, error.message);
      fields.disabled = false;
    }
  }
  // After a first click the next question may move under the pointer, and a second would answer it.
  const onclick = (event) =>
    event.detail > 1 && event.target.matches("button") && event.preventDefault();
  return h("form", { onsubmit, onclick }, fields);
}

export function answerForm(shape, send) {
  const choices = choicesOf(shape);
  if (choices?.length <= 5) {
    const button = ([text, value]) =>
      h(value === "true" ? "button.primary" : "button", { value }, text);
    return form(null, choices.map(button), (pressed) => send(pressed.value));
  }
  const { element, read } = valueEditor(shape, "The answer");
  return form(element, h("button.primary", null, "Answer"), () => send(read()));
}

export function openDialog(title, body, verb, submit, tone = "primary") {
  const close = h("button", { type: "button", onclick: () => dialog.close() }, "Close");
  const content = form(body, [close, h(`button.${tone}`, null, verb)], async () => {
    await submit();
    dialog.close();
  });
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() });
  document.body.append(put(dialog, h("h2", null, title), content));
  dialog.showModal();
}
