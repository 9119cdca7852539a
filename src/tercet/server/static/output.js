// What the run emits. Strings from one attempt of a task join up, as a model's tokens should.

import { isRefusal, readEvents, repeat } from "./api.js";
import { card, count, h, put, value } from "./dom.js";

const BLOCKS = 200;
const CHARACTERS = 100000;
/** Why text is struck out, by the kind of event that took it back. */
const REMARKS = {
  retry: "failed, and tried again",
  task_failed: "failed",
  task_cancelled: "cancelled",
  task_resumed: "cut short, and run again",
  emits_replaced: "replaced when it ran again",
  events_dropped: "lost in a crash",
};

const sizeOf = (emits) => emits.reduce((sum, each) => sum + each.text.length, 0);

export function outputPanel(run, signal, stirred) {
  const log = h("div.log", { role: "log", tabindex: 0, "aria-label": "Stream" });
  const note = h("small");
  const problem = h("p.problem");
  const element = card("output", "Stream", note, log, problem);
  element.hidden = true;
  // By call, the block that its next string goes on.
  const open = new Map();
  let blocks = [];
  let cursor = null;
  let wanted = false;
  let reading = null;

  function emit({ task, call, data }) {
    const json = typeof data !== "string";
    let block = !json && open.get(call);
    if (!block) blocks.push((block = { task, call, json, emits: [], size: 0, omitted: 0 }));
    const text = json ? JSON.stringify(data) : data;
    block.emits.push({ cursor, text });
    block.size += text.length;
    block.stale = true;
    // A workflow's own emits are whole values, and not tokens.
    if (json || !task) open.delete(call);
    else open.set(call, block);
  }

  /** Strike out what an event takes back. A block of which only the end goes is split. */
  function takeBack({ kind, call, takes_back_after: kept }) {
    blocks = blocks.flatMap((block) => {
      const isHit = !block.remark && (call === null || block.call === call);
      const first = isHit ? block.emits.findIndex((each) => each.cursor > kept) : -1;
      if (first < 0) return block;
      const remark = REMARKS[kind] ?? "taken back";
      if (first === 0) return Object.assign(block, { remark, stale: true });
      const emits = block.emits.splice(first);
      Object.assign(block, { size: sizeOf(block.emits), stale: true });
      return [block, { ...block, emits, size: sizeOf(emits), omitted: 0, remark, element: null }];
    });
  }

  function add(event) {
    cursor = event.cursor;
    if (event.kind === "emit") return emit(event);
    if (event.takes_back_after === null) return open.delete(event.call);
    takeBack(event);
    if (event.call === null) open.clear();
    else open.delete(event.call);
  }

  function draw(block) {
    let old = 0;
    for (; block.size > CHARACTERS && old < block.emits.length - 1; old++) {
      block.size -= block.emits[old].text.length;
      block.omitted += block.emits[old].text.length;
    }
    block.emits.splice(0, old);
    const text = block.emits.map((each) => each.text).join("");
    const omitted = text.length - CHARACTERS;
    return h(
      block.remark ? "div.block.void" : "div.block",
      null,
      h("span.source", null, block.task ?? "workflow"),
      h(
        "div",
        null,
        block.omitted > 0 && h("small", null, `after ${count(block.omitted, "earlier character")}`),
        value({ text: text.slice(0, CHARACTERS), json: block.json, omitted }),
        block.remark && h("small", null, block.remark),
      ),
    );
  }

  function take(events) {
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
    events.forEach(add);
    if (blocks.length > BLOCKS) note.textContent = `the last ${BLOCKS}`;
    for (const block of blocks.slice(0, -BLOCKS)) {
      block.element?.remove();
      if (open.get(block.call) === block) open.delete(block.call);
    }
    blocks = blocks.slice(-BLOCKS);
    blocks.forEach((block, index) => {
      if (!block.stale) return;
      const made = draw(block);
      if (block.element) block.element.replaceWith(made);
      else if (index > 0) blocks[index - 1].element.after(made);
      else log.prepend(made);
      Object.assign(block, { element: made, stale: false });
    });
    put(problem);
    element.hidden = blocks.length === 0;
    if (atEnd) log.scrollTop = log.scrollHeight;
    if (events.some((event) => event.kind !== "emit")) stirred();
  }

  function failed(error) {
    wanted = true;
    if (!isRefusal(error)) return;
    put(problem, `The stream cannot be read: ${error.message}`);
    element.hidden = false;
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
      await readEvents(run, () => cursor, either, take).catch(failed);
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
