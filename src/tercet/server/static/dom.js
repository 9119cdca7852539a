// Building elements, and formatting. Text reaches the page only as text nodes: nothing here or
// elsewhere parses HTML, and the Content-Security-Policy would refuse it.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  return put(element, children);
}

/** Replace an element's children. Arrays are flattened, and `false`, `null` and "" left out. */
export function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** `h("button.primary", {onclick}, "Send")` */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = fill(document.createElement(tag), attributes, children);
  element.classList.add(...classes);
  return element;
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function card(name, title, tools, ...body) {
  const head = h("header", null, h("h2", null, title), tools);
  return h(`section.card.${name}`, { "aria-label": title }, head, body);
}

const drawn = new WeakMap();

/**
 * Redraw an element only if `data` has changed, so that selected text in it survives. The keyboard's
 * focus moves to the new copy of the link or button that had it.
 */
export function update(element, data, draw) {
  const text = JSON.stringify(data);
  if (drawn.get(element) === text) return;
  const name = (each) => each.getAttribute("href") ?? each.textContent;
  const focused = element.contains(document.activeElement) && name(document.activeElement);
  put(element, draw());
  drawn.set(element, text);
  if (!focused) return;
  const controls = [...element.querySelectorAll("a, button")];
  controls.find((each) => name(each) === focused)?.focus({ preventScroll: true });
}

/** Make these an element's children. One that stays is not moved, which would take its focus. */
export function arrange(parent, children) {
  for (const each of [...parent.children]) if (!children.includes(each)) each.remove();
  children.forEach(
    (each, at) => each.parentNode === parent || parent.insertBefore(each, parent.children[at]),
  );
}

let fading = null;

/** Confirm, for a few seconds, that something was done. */
export function announce(text) {
  const element = put(document.querySelector("#done"), text);
  clearTimeout(fading);
  fading = setTimeout(() => put(element), 8000);
}

/** What part of a list is shown, and buttons for the rest. `turns` has each button's action, if any. */
export function pager(caption, turns) {
  const button = ([text, turn]) =>
    h("button.small", { "aria-disabled": String(!turn), onclick: () => turn && turn() }, text);
  return h("div.pages", null, h("small", null, caption), Object.entries(turns).map(button));
}

export const pill = (state) => h("span.pill", { "data-state": state }, state);
export const dot = (state) => h("span.dot", { "data-state": state, title: state, role: "img" });
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => value || value === 0);
  const rows = given.map(([name, value]) =>
    h("div", null, h("dt", null, name), h("dd", null, value)),
  );
  return h("dl.facts", null, rows);
}

/** The token usage of a model call, or of a whole run. */
export function tokens(usage) {
  const [input, output] = [usage.input_tokens, usage.output_tokens];
  return `${input.toLocaleString("en")} in and ${output.toLocaleString("en")} out`;
}

export function duration(seconds) {
  const both = (size, big, unit, small) => {
    const rest = Math.floor((seconds % size) / unit);
    return `${Math.floor(seconds / size)} ${big}${rest ? ` ${rest} ${small}` : ""}`;
  };
  if (seconds < 0.9995)
    return `${+Math.max(0, seconds * 1000).toPrecision(seconds < 0.1 ? 2 : 3)} ms`;
  if (seconds < 60) return `${+seconds.toPrecision(3)} s`;
  if (seconds < 3600) return both(60, "min", 1, "s");
  return seconds < 86400 ? both(3600, "h", 60, "min") : both(86400, "d", 3600, "h");
}

export function ago(time) {
  const seconds = Date.now() / 1000 - time;
  return seconds < 60 ? "just now" : `${duration(seconds).split(" ", 2).join(" ")} ago`;
}

const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const moment = (time) => (time < 8e12 ? clock.format(time * 1000) : "never");

// Of JSON, and of Python's notation, which previews are in and which may be cut short.
const TOKENS =
  /("(?:[^"\\]|\\.)*"?:?|'(?:[^'\\]|\\.)*'?:?|-?\b\d[\d.eE+-]*|\b(?:true|false|null)\b)/;

/** A value as the server wrote it out. */
export function value({ text, json, omitted }) {
  const colour = (part, index) => {
    if (index % 2 === 0) return part;
    return h(
      `span.${part.endsWith(":") ? "key" : /^["']/.test(part) ? "string" : "atom"}`,
      null,
      part,
    );
  };
  return h(
    json ? "pre.value" : "pre.value.prose",
    null,
    json && text.length < 20000
      ? text.split(TOKENS).map(colour)
      : text || h("i", null, "empty text"),
    omitted > 0 && h("i", null, `\n… and ${count(omitted, "more character")}`),
  );
}

export function failure(error) {
  return h(
    "div.failure",
    null,
    h("p", null, h("strong", null, error.type), " ", error.message),
    (error.notes ?? []).map((note) => h("p", null, note)),
    error.traceback && h("pre", null, error.traceback.replace(/^ {2}/gm, "")),
    (error.members ?? []).map(failure),
    error.cause && [h("h3", null, "Caused by"), failure(error.cause)],
  );
}
