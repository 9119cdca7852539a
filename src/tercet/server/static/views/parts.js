// What the pages in this folder, and the list of runs, are made of.

import { address, amend, onAddress, runLink } from "../address.js";
import { get, isRefusal, repeat } from "../api.js";
import { arrange, h, pager, put } from "../dom.js";

export const STATUSES = [
  "running",
  "waiting",
  "held",
  "failed",
  "pending",
  "completed",
  "cancelled",
];

export const linkTo = (id) => h("a", { href: runLink(id) }, id);
export const number = (n) => n.toLocaleString("en");
export const note = (...text) => h("p.quiet", null, text);

export function heading(title, ...about) {
  document.title = `${title} · tercet`;
  return h("header.heading", null, h("h1", null, title), about);
}

/**
 * Read a route again and again, and at once when its `query()` changes. `draw` gets each reply, and
 * returns the milliseconds to rest. If the server refuses, `problem` says why, and `draw` gets null.
 * The function that this returns cuts a rest short.
 */
export function watch(path, query, signal, problem, draw) {
  const current = () => JSON.stringify(query());
  let asked;
  const refresh = repeat(signal, async () => {
    asked = current();
    let reply = null;
    let refusal = "";
    try {
      reply = await get(path, query(), signal);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      refusal = error.message;
    }
    if (signal.aborted || asked !== current()) return 0;
    if (problem.textContent !== refusal) put(problem, refusal);
    return draw(reply) ?? 2000;
  });
  onAddress(signal, () => asked !== current() && refresh());
  return refresh;
}

export const problemLine = () => h("p.problem", { role: "alert" });

/**
 * Makes the pager of a list that is newest first. The address has, in `parameter`, the run that the
 * page comes after. After a reload the page before it is not known, so Newest takes Newer's place.
 */
export function cursorPager(parameter, turned = () => {}) {
  const before = new Map();
  const turn = (to) => () => (amend({ [parameter]: to }), turned());
  return (caption, next) => {
    const after = address()[parameter];
    if (!after && !next) return null;
    if (next) before.set(next, after);
    const back = !after || before.has(after) ? "Newer" : "Newest";
    return pager(caption, { [back]: after && turn(before.get(after)), Older: next && turn(next) });
  };
}

/**
 * Makes a function that shows items in `parent`, each in an element that lasts as long as its key.
 * `make` gives that `element`, and a function to `draw` the item in it.
 */
export function keyedList(parent, keyOf, make) {
  let kept = new Map();
  return (items) => {
    kept = new Map(items.map((item) => [keyOf(item), kept.get(keyOf(item)) ?? make(item)]));
    const elements = [...kept.values()].map(({ element }) => element);
    arrange(parent, elements);
    for (const item of items) kept.get(keyOf(item)).draw(item);
  };
}
