// The list of steps, and the details of the selected one. Only the rows in view are elements.

import { runLink } from "./address.js";
import { get } from "./api.js";
import {
  card,
  count,
  dot,
  duration,
  facts,
  failure,
  h,
  moment,
  pill,
  put,
  tokens,
  update,
  value,
} from "./dom.js";

const ROW = 30;
const IN_VIEW = 16;

/** Waits that tercet keeps open for a run, and that say nothing about what it is doing. */
export const LISTENERS = new Map([
  ["$calls", "listen for calls"],
  ["__graph__", "listen for edits"],
]);

export function stepLabel(step, withArguments) {
  const { kind, name = "", preview = "" } = step;
  if (kind === "task" || kind === "workflow")
    return withArguments && preview ? `${name}(${preview})` : name;
  if (LISTENERS.has(name)) return LISTENERS.get(name);
  const verb = kind === "wait" && name !== "sleep" ? "wait for" : kind;
  return [name !== "sleep" && verb, name, withArguments && preview].filter(Boolean).join(" ");
}

export function stepState(step, now) {
  return step.state === "retrying" && step.failures.at(-1).retry_at <= now ? "running" : step.state;
}

export function stepsPanel(model, signal, select, fork) {
  let listed = [];
  // The selected step's whole outcome, once it has come.
  let outcome = {};

  const search = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter steps",
  });
  search.addEventListener("input", refresh);
  const total = h("small");
  const rows = h("div");
  const spacer = h("div", null, rows);
  const attributes = {
    role: "listbox",
    "aria-label": "Steps",
    tabindex: 0,
    onscroll: drawRows,
    onkeydown,
  };
  const scroller = h("div.scroller", attributes, spacer);
  const details = h("div.details");
  const tools = h("div.buttons", null, total, search);
  const element = card("steps", "Steps", tools, h("div.split", null, scroller, details));
  const took = (step) => duration((step.ended ?? model.now) - step.started);

  // Not on a click, since a live run's rows may be replaced between the press and the release.
  rows.addEventListener("pointerdown", (event) => {
    const row = event.target.closest("[data-number]");
    if (row) select(Number(row.dataset.number));
  });

  function onkeydown(event) {
    const at = listed.indexOf(model.steps[model.selected]);
    const step =
      listed[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: listed.length - 1 }[event.key]];
    if (!step) return;
    event.preventDefault();
    select(step.number);
  }

  function row(step) {
    const isSelected = step.number === model.selected;
    const tries = step.failures && h("small", null, `×${step.failures.length + 1}`);
    return h(
      step.void ? "div.step.void" : "div.step",
      { role: "option", "aria-selected": String(isSelected), "data-number": step.number },
      h("span.seq", null, step.seq),
      dot(stepState(step, model.now)),
      h(
        "span.call",
        null,
        step.parent !== undefined && "↳ ",
        h("b", null, stepLabel(step)),
        tries,
        step.preview,
      ),
      h(step.error ? "span.outcome.bad" : "span.outcome", null, step.error ?? step.result),
      h("span.took", null, took(step)),
    );
  }

  function drawRows() {
    const first = Math.max(0, Math.floor(scroller.scrollTop / ROW) - 4);
    const some = listed.slice(first, first + IN_VIEW + 8);
    rows.style.transform = `translateY(${first * ROW}px)`;
    update(rows, [some, some.map(took), model.selected], () => some.map(row));
  }

  function drawDetails() {
    const step = model.steps[model.selected];
    if (!step)
      return update(details, null, () => h("p.quiet", null, "Select a step to see its outcome."));
    if (step.end_seq !== undefined && outcome.step !== step) {
      const mine = (outcome = { step });
      get("inspector/-/step", { run: model.run.id, seq: step.end_seq }, signal).then(
        (found) => (Object.assign(mine, found, { loaded: true }), drawDetails()),
        () => {},
      );
    }
    const { result, error, loaded } = outcome.step === step ? outcome : {};
    const state = stepState(step, model.now);
    const part = (title, body) => body && [h("h3", null, title), body];
    const forkAt = (text, seq) => h("button.small", { onclick: () => fork(seq) }, text);
    const attempt = (each) =>
      h(
        "p.attempt",
        null,
        h("b", null, step.failures.indexOf(each) + 1),
        each.error,
        h("small", null, `retry at ${moment(each.retry_at)}`),
      );
    update(details, [step, state, loaded], () => [
      h(
        "div.title",
        null,
        h("h2", null, stepLabel(step)),
        pill(state),
        step.void && pill("taken back"),
      ),
      facts({
        Started: moment(step.started),
        Took: step.ended && took(step),
        Model: step.usage?.model,
        Tokens: step.usage && tokens(step.usage),
        Branch: step.branch,
        Entries: [step.seq, step.end_seq].filter((seq) => seq !== undefined).join(" – "),
        Child: step.child && h("a", { href: runLink(step.child) }, step.child),
      }),
      part("Arguments", step.preview && value({ text: step.preview, json: true })),
      part("Failed attempts", step.failures?.slice(-20).map(attempt)),
      part("Result", result && value(result)),
      part("Error", error && failure(error)),
      h(
        "div.buttons",
        null,
        forkAt("Fork before…", step.seq),
        step.end_seq && forkAt("Fork after…", step.end_seq),
      ),
    ]);
  }

  function refresh() {
    const text = search.value.trim().toLowerCase();
    const matches = (step) =>
      [stepLabel(step, true), step.state, step.result, step.error]
        .join(" ")
        .toLowerCase()
        .includes(text);
    const wasAtEnd =
      scroller.scrollTop > 0 &&
      scroller.scrollHeight - scroller.scrollTop < scroller.clientHeight + 4;
    listed = text ? model.steps.filter(matches) : model.steps;
    put(
      total,
      text && `${listed.length.toLocaleString("en")} of `,
      count(model.steps.length, "step"),
    );
    spacer.style.height = `${listed.length * ROW}px`;
    if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
    drawRows();
    drawDetails();
  }

  function reveal() {
    const top = listed.indexOf(model.steps[model.selected]) * ROW;
    if (top >= 0) {
      scroller.scrollTop = Math.min(
        top,
        Math.max(scroller.scrollTop, top + ROW - scroller.clientHeight),
      );
    }
    drawRows();
    drawDetails();
  }

  return { element, refresh, reveal };
}
