// The list of steps, and the details of the selected one. Only the rows in view are elements.

import { address, bind, onAddress, runLink } from "./address.js";
import { get, isRefusal } from "./api.js";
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
import { timeTaken } from "./layout.js";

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
  if (step.state !== "retrying") return step.idle ?? step.state;
  return step.failures.at(-1).retry_at > now ? "retrying" : (step.idle ?? "running");
}

export const hasFailed = (step) => Boolean(step.error ?? step.failures);

/** The error of each attempt that failed, as "Type: message". */
const errorsOf = (step) => [...(step.failures ?? []), step].flatMap((each) => each.error ?? []);
const errorTypes = (step) => new Set(errorsOf(step).map((error) => error.split(":", 1)[0]));

/** The choices of which steps to show. Any other choice is the name of an error's type. */
const KINDS = new Map([
  ["", { text: "All steps", test: () => true }],
  ["failed steps", { text: "Failed steps", test: (step) => step.state === "failed" }],
  ["failed attempts", { text: "With a failed attempt", test: hasFailed }],
]);

export function stepsPanel(model, signal, select, fork) {
  let listed = [];
  // The selected step's whole outcome, once it has come.
  let outcome = {};

  const search = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter steps",
  });
  const kind = h("select", { "aria-label": "Steps to show" });
  const orders = [new Option("In order", ""), new Option("Longest first", "duration")];
  const order = h("select", { "aria-label": "Order of steps" }, orders);
  for (const [name, control] of Object.entries({ filter: search, only: kind, sort: order }))
    bind(control, name, signal);
  // The choices that `listed` follows.
  let chosen = null;
  onAddress(signal, () => model.run && chosen !== choices() && refresh());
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
  const tools = h("div.buttons", null, total, kind, order, search);
  const element = card("steps", "Steps", tools, h("div.split", null, scroller, details));
  const took = (step) => duration(timeTaken(step, model.now));

  function choices() {
    const { filter, only, sort } = address();
    return JSON.stringify([filter, only, sort]);
  }

  // Not on a click, since a live run's rows may be replaced between the press and the release.
  rows.addEventListener("pointerdown", (event) => {
    const row = event.target.closest("[data-number]");
    if (row) select(model.steps[row.dataset.number]);
  });

  function onkeydown(event) {
    const at = listed.indexOf(model.steps[model.selected]);
    const by = { ArrowDown: 1, ArrowUp: -1, PageDown: 12, PageUp: -12 }[event.key];
    const to = { Home: 0, End: Infinity }[event.key] ?? at + by;
    const step = listed[Math.max(0, Math.min(listed.length - 1, to))];
    if (!step) return;
    event.preventDefault();
    select(step);
  }

  function row(step) {
    const isSelected = step.number === model.selected;
    const tries = step.failures && h("small", null, `×${step.failures.length + 1}`);
    return h(
      step.void ? "div.step.void" : "div.step",
      {
        id: `step-${step.number}`,
        role: "option",
        "aria-selected": String(isSelected),
        "data-number": step.number,
      },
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
    scroller.setAttribute("aria-activedescendant", `step-${model.selected}`);
  }

  function drawDetails() {
    const step = model.steps[model.selected];
    if (!step)
      return update(details, null, () => h("p.quiet", null, "Select a step to see its outcome."));
    if (step.end_seq !== undefined && outcome.step !== step) {
      const mine = (outcome = { step });
      const show = (found) => (Object.assign(mine, found, { loaded: true }), drawDetails());
      get("inspector/-/step", { run: model.run.id, seq: step.end_seq }, signal).then(
        (found) => show(found),
        (error) => isRefusal(error) && show({ problem: error.message }),
      );
    }
    const { result, error, problem, loaded } = outcome.step === step ? outcome : {};
    const state = stepState(step, model.now);
    const part = (title, body) => body && [h("h3", null, title), body];
    const forkAt = (text, seq) => h("button.small", { onclick: () => fork(seq) }, text);
    const attempt = (each, index) =>
      h(
        "p.attempt",
        null,
        h("b", null, index + 1),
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
        step.end_seq <= model.run.source?.at && pill("before the fork"),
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
      part("Failed attempts", step.failures?.map(attempt)),
      part("Result", result && value(result)),
      part("Error", error && failure(error)),
      problem && h("p.problem", null, `Its outcome cannot be read: ${problem}`),
      h(
        "div.buttons",
        null,
        forkAt("Fork before…", step.seq),
        step.end_seq && forkAt("Fork after…", step.end_seq),
      ),
    ]);
  }

  function drawKinds(only) {
    const seen = model.steps.filter(hasFailed).flatMap((step) => [...errorTypes(step)]);
    const types = [...new Set([...seen, only])].filter((type) => !KINDS.has(type)).sort();
    update(kind, types, () => [
      [...KINDS].map(([name, { text }]) => new Option(text, name)),
      types.length > 0 &&
        h(
          "optgroup",
          { label: "With an error" },
          types.map((type) => new Option(type)),
        ),
    ]);
    if (kind.value !== only) kind.value = only;
  }

  function refresh() {
    const { filter = "", only = "", sort } = address();
    const text = filter.trim().toLowerCase();
    const isOfKind = KINDS.get(only)?.test ?? ((step) => errorTypes(step).has(only));
    const matches = (step) =>
      [stepLabel(step, true), stepState(step, model.now), step.result, ...errorsOf(step)]
        .join(" ")
        .toLowerCase()
        .includes(text);
    const isSameList = chosen === choices();
    const wasAtEnd =
      scroller.scrollTop > 0 &&
      scroller.scrollHeight - scroller.scrollTop < scroller.clientHeight + 4;
    chosen = choices();
    listed = model.steps.filter((step) => isOfKind(step) && (!text || matches(step)));
    if (sort) {
      // A listener is open for as long as the run is.
      const times = model.steps.map((step) =>
        LISTENERS.has(step.name) ? 0 : timeTaken(step, model.now),
      );
      listed.sort((a, b) => times[b.number] - times[a.number]);
    }
    drawKinds(only);
    put(
      total,
      (text || only) && `${listed.length.toLocaleString("en")} of `,
      count(model.steps.length, "step"),
    );
    spacer.style.height = `${listed.length * ROW}px`;
    if (!isSameList) scroller.scrollTop = 0;
    else if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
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
