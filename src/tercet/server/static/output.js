// What the run emits. Strings from one attempt of a task join up, as a model's tokens should.

import { readEvents, repeat } from "./api.js";
import { card, h, value } from "./dom.js";

const BLOCKS = 200;
const CHARACTERS = 100000;

export function outputPanel(run, signal, stirred) {
  const log = h("div.log", { role: "log", tabindex: 0 });
  const note = h("small");
  const element = card("output", "Stream", note, log);
  element.hidden = true;
  // By call, the block that its next string goes on.
  const open = new Map();
  let blocks = [];
  let cursor = null;
  let wanted = false;
  let reading = null;

  function add(event) {
    const { kind, task, call, data } = event;
    cursor = event.cursor;
    if (kind !== "emit") {
      const block = open.get(call);
      if (block && (kind === "retry" || kind === "task_resumed")) {
        block.remark = kind === "retry" ? "failed, and tried again" : "cut short, and run again";
        block.stale = true;
      }
      open.delete(call);
    } else if (typeof data === "string" && open.has(call)) {
      const block = open.get(call);
      block.text = (block.text + data).slice(-CHARACTERS);
      block.stale = true;
    } else {
      const json = typeof data !== "string";
      const text = (json ? JSON.stringify(data) : data).slice(0, CHARACTERS);
      const block = { task, text, json, stale: true, element: null };
      blocks.push(block);
      // A workflow's own emits are whole values, and not tokens.
      if (json || !task) open.delete(call);
      else open.set(call, block);
    }
  }

  function take(events) {
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
    events.forEach(add);
    if (blocks.length > BLOCKS) note.textContent = `the last ${BLOCKS}`;
    for (const block of blocks.slice(0, -BLOCKS)) block.element?.remove();
    blocks = blocks.slice(-BLOCKS);
    for (const block of blocks.filter((each) => each.stale)) {
      const source = h("span.source", null, block.task ?? "workflow");
      const text = h("div", null, value(block), block.remark && h("small", null, block.remark));
      const made = h(block.remark ? "div.block.void" : "div.block", null, source, text);
      if (block.element) block.element.replaceWith(made);
      else log.append(made);
      Object.assign(block, { element: made, stale: false });
    }
    element.hidden = blocks.length === 0;
    if (atEnd) log.scrollTop = log.scrollHeight;
    if (events.some((event) => event.kind !== "emit")) stirred();
  }

  // A browser allows a site few connections, so a hidden tab gives its own up.
  document.addEventListener("visibilitychange", () => document.hidden && reading?.abort(), {
    signal,
  });
  const hurry = repeat(signal, async () => {
    if (wanted) {
      wanted = false;
      reading = new AbortController();
      const either = AbortSignal.any([signal, reading.signal]);
      await readEvents(run, () => cursor, either, take).catch(() => (wanted = true));
    }
    return 1000;
  });

  return {
    element,
    /** The run has changed, so a stream that had ended may have more. */
    follow() {
      wanted = true;
      hurry();
    },
  };
}
