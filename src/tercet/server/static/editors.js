// Editors that fit a type. A shape is the codec's description of one; see codec/_shapes.py.
// An editor has an `element`, and `read()`, which throws what is wrong, or gives JSON text, or
// `undefined` if nothing was typed. No value is parsed and written again, so none loses a digit.

import { jsonObject } from "./api.js";
import { h, put } from "./dom.js";

const quote = JSON.stringify;
const NUMBERS = { int: /^-?(0|[1-9]\d*)$/, float: /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/ };
/** The standard types that are sent as text, since a JSON number would be read as a float. */
const EXACT = ["~decimal", "~fraction"];
const FORMATS = { "~date": "YYYY-MM-DD", "~time": "HH:MM:SS", "~datetime": "YYYY-MM-DD HH:MM:SS" };

export const typeName = (shape) => (shape == null ? "any value" : (shape.name ?? shape));
const isJson = (shape) => shape == null || typeof shape === "string";
const hasParts = (shape) => Boolean(shape?.fields ?? shape?.of) || shape?.kind === "secret";
const membersOf = (shape) => (shape?.kind === "union" ? shape.of.flatMap(membersOf) : [shape]);

/** The label and JSON of each value of a type that has only a few. */
export function choicesOf(shape) {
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
  if (choices) return choiceEditor(choices, label);
  const members = membersOf(shape).filter((each) => each !== "None");
  if (members.length > 1)
    return members.some(hasParts) ? unionEditor(members, label) : textEditor(shape, label);
  const [only] = members;
  if (only?.fields) return fieldsEditor(only);
  if (only?.kind === "secret") return secretEditor(label);
  // A list of plain numbers or strings is quicker to type, or to paste, as JSON.
  if (only?.of?.every(isJson) ?? true) return textEditor(only, label);
  return only.kind === "tuple" ? tupleEditor(only, label) : itemsEditor(only, label);
}

function choiceEditor(choices, label) {
  const options = [["Choose…", ""], ...choices].map(([text, value]) => new Option(text, value));
  const element = h("select", { "aria-label": label }, options);
  return { element, read: () => element.value || undefined };
}

function secretEditor(label) {
  const element = h("input", { "aria-label": label, type: "password", autocomplete: "off" });
  return { element, read: () => (element.value ? quote(element.value) : undefined) };
}

/** The JSON for what was typed, if it plainly is a value of this type other than a string. */
function spelled(shape, text) {
  if (NUMBERS[shape]?.test(text)) return text;
  return choicesOf(shape)?.find(([name, json]) => text === name || text === json)?.[1];
}

function textEditor(shape, label) {
  const members = membersOf(shape);
  const isNumber = shape === "int" || shape === "float";
  const isText = members.some((each) => each === "str" || EXACT.includes(each?.tag));
  const isLoose = members.some((each) => each == null || each.kind === "stdlib");
  let placeholder = typeName(shape) + (isNumber || isText || isLoose ? "" : ", as JSON");
  if (FORMATS[shape?.tag]) placeholder += `, as ${FORMATS[shape.tag]}`;
  if (shape == null || shape === "str") placeholder = shape ? "" : "Text, or JSON";
  const element = h(isNumber ? "input" : "textarea", { "aria-label": label, placeholder, rows: 1 });
  element.classList.toggle("code", !isText && !isLoose);
  function read() {
    const text = element.value.trim();
    if (!(shape === "str" ? element.value : text)) return undefined;
    const plain = members.map((each) => spelled(each, text)).find(Boolean);
    if (plain) return plain;
    if (isText) return quote(members.includes("str") ? element.value : text);
    if (isNumber) {
      const kind = shape === "int" ? "whole number" : "number, such as 1.5";
      throw new Error(`${label} must be a ${kind}.`);
    }
    try {
      JSON.parse(text);
      return text;
    } catch (error) {
      // What begins like JSON is more likely a slip than text.
      if (isLoose && !/^["[{]/.test(text)) return quote(shape == null ? element.value : text);
      throw new Error(`${label} is not valid JSON: ${error.message}`);
    }
  }
  return { element, read };
}

/** A choice of type, and an editor for each. */
function unionEditor(members, label) {
  const editors = members.map((each) => editor(each, label));
  const slot = h("div.slot", null, editors[0].element);
  const options = members.map((each) => new Option(typeName(each)));
  const onchange = () => put(slot, editors[select.selectedIndex].element);
  const select = h("select", { "aria-label": `Type of ${label}`, onchange }, options);
  const read = () => editors[select.selectedIndex].read();
  return { element: h("div.slot", null, select, slot), read };
}

/** What a box that was left empty stands for, if anything. */
function blank(shape) {
  if (membersOf(shape).includes("None")) return "null";
  if (shape?.fields) return shape.required?.length ? undefined : "{}";
  if (shape?.of && !shape.of.every(isJson))
    return { list: "[]", items: "[]", dict: "{}" }[shape.kind];
  return shape === "str" ? '""' : undefined;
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
    element.dataset.field = name;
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

function tupleEditor({ of }, label) {
  const labels = of.map((_, index) => `${label}, part ${index + 1}`);
  const parts = of.map((shape, index) => editor(shape, labels[index]));
  function read() {
    const texts = parts.map((part) => part.read());
    if (texts.every((text) => text === undefined)) return undefined;
    return `[${texts.map((text, index) => demand(text, of[index], labels[index])).join(", ")}]`;
  }
  const elements = parts.map((part) => part.element);
  return { element: h("div.item", null, elements), read };
}

/** A list or a dict, with a row for each item. Rows that are left empty are not sent. */
function itemsEditor({ kind, of }, label) {
  const rows = new Set();
  const tool = (text, name, onclick) =>
    h("button.small", { type: "button", "aria-label": name, onclick }, text);
  const adder = tool("Add", `Add to ${label}`, () =>
    add().querySelector("input, textarea, select")?.focus(),
  );
  const element = h("div.items", null, adder);
  function add() {
    const key = kind === "dict" && h("input", { "aria-label": `Key in ${label}` });
    const row = { key, ...editor(of.at(-1), `An item of ${label}`) };
    const remover = tool("Remove", `Remove from ${label}`, () => {
      rows.delete(row);
      item.remove();
      adder.focus();
    });
    const item = h("div.item", null, key, row.element, remover);
    rows.add(row);
    adder.before(item);
    return item;
  }
  function readRow({ key, read }) {
    const text = read();
    if (!key || (!key.value && text === undefined)) return text;
    if (!key.value) throw new Error(`An item of ${label} needs a key.`);
    return `${quote(key.value)}: ${demand(text, of[1], key.value)}`;
  }
  function read() {
    const texts = [...rows].map(readRow).filter(Boolean).join(", ");
    return texts ? (kind === "dict" ? `{${texts}}` : `[${texts}]`) : undefined;
  }
  add();
  return { element, read };
}

/** An editor for a whole value, whose `read` always gives one. */
export function valueEditor(shape, label) {
  const { element, read } = editor(shape, label);
  return { element, read: () => demand(read(), shape, label) };
}
