// The page's state, kept after the # of its address, so that Back, reload and a shared link return
// to it. The address is the only copy: a control calls `amend`, and a listener draws the result.

/** The parameters that choose the page. When one changes, the page is made afresh. */
const PAGE = ["page", "run"];
/** The parameters of the list of runs, which stay when a link leads to another page. */
const LIST = ["search", "status", "workflow", "after"];
/** Milliseconds between writes. Browsers refuse more than a few a second. */
const PAUSE = 400;

const changes = new EventTarget();
const parse = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));
let current = parse(location.hash);
let timer = null;

/** The parameters, by name. Each is text, and none is empty. */
export const address = () => current;

/** A name for the page that is shown. */
export const pageName = () => JSON.stringify(PAGE.map((name) => current[name]));

/** The `href` of the page with these parameters. */
export function link(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return `#${new URLSearchParams(given)}`;
}

export const runLink = (run) => link({ run });

/** Call `listener` after each change, until `signal` aborts. */
export function onAddress(signal, listener) {
  changes.addEventListener("change", listener, { signal });
}

/** Call `listener` when the reader leaves for another address, by a link or by Back. */
export function onLeave(signal, listener) {
  changes.addEventListener("leave", listener, { signal });
}

function write() {
  if (link(current) !== (location.hash || "#")) history.replaceState(null, "", link(current));
}

function writeSoon() {
  if (timer !== null) return;
  write();
  const written = current;
  timer = setTimeout(() => {
    timer = null;
    if (current !== written) writeSoon();
  }, PAUSE);
}

/** Change some parameters, without adding to the browser's history. `null` removes one. */
export function amend(parameters) {
  current = parse(link({ ...current, ...parameters }));
  writeSoon();
  changes.dispatchEvent(new Event("change"));
}

/** Go to the page with these parameters. */
export function go(parameters) {
  write();
  const kept = Object.fromEntries(LIST.map((name) => [name, current[name]]));
  const hash = link({ ...kept, ...parameters });
  if (hash !== link(current)) history.pushState(null, "", hash);
  arrive();
}

function arrive() {
  current = parse(location.hash);
  changes.dispatchEvent(new Event("leave"));
  changes.dispatchEvent(new Event("change"));
}

/** Keep an input or a select, and a parameter, the same. Changing it removes those in `resets`. */
export function bind(control, name, signal, resets = []) {
  const show = () => {
    const value = current[name] ?? "";
    // A select's options may come later than the address that names one.
    if (control.options && ![...control.options].some((option) => option.value === value))
      control.append(new Option(value));
    if (control.value !== value) control.value = value;
  };
  const removed = Object.fromEntries(resets.map((each) => [each, null]));
  control.addEventListener("input", () => amend({ ...removed, [name]: control.value }));
  onAddress(signal, show);
  show();
  return control;
}

addEventListener("popstate", arrive);
addEventListener("beforeunload", write);
document.addEventListener("click", (event) => {
  const target = event.target.closest("a[href^='#']");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(parse(target.hash));
});
