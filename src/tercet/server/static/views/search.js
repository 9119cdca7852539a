// Finding runs by any filter, and acting on a selection. The results hold still until the next
// search or action, so that what is selected is what is seen. A button says when there are newer ones.

import { address, go, onAddress } from "../address.js";
import { get, isRefusal, repeat } from "../api.js";
import { count, h, moment, pill, put, update } from "../dom.js";
import { cursorPager, heading, linkTo, note, number, problemLine, STATUSES } from "./parts.js";
import { actOnMatches, actOnRuns } from "./selection.js";

/** By its name in the address, each filter's name in the API, and its label. */
const FILTERS = {
  attributes: ["attributes", "Attributes"],
  is: ["status", "With the status"],
  of: ["workflow", "Of the workflow"],
  prefix: ["prefix", "Id starts with"],
  key: ["key", "Key"],
  since: ["since", "Started from"],
  until: ["until", "Started before"],
};

/** The address has Unix times, so that a shared link means the same in any zone. */
function localTime(unix) {
  const time = new Date(unix * 1000);
  if (isNaN(time)) return "";
  return new Date(time - time.getTimezoneOffset() * 60000).toISOString().slice(0, 19);
}

function searchForm(search) {
  const time = () => h("input", { type: "datetime-local", step: 1 });
  const options = [new Option("Any", ""), ...STATUSES.map((each) => new Option(each))];
  const controls = {
    attributes: h("input", { placeholder: 'tenant=acme city="New York"' }),
    is: h("select", null, options),
    of: h("input", { list: "workflows" }),
    prefix: h("input"),
    key: h("input"),
    since: time(),
    until: time(),
  };
  const isTime = (control) => control.type === "datetime-local";
  const read = (control) =>
    isTime(control) && control.value ? new Date(control.value) / 1000 : control.value.trim();
  function onsubmit(event) {
    event.preventDefault();
    search(Object.fromEntries(Object.entries(controls).map(([name, it]) => [name, read(it)])));
  }
  function fill() {
    for (const [name, control] of Object.entries(controls)) {
      const text = address()[name] ?? "";
      control.value = isTime(control) && text ? localTime(text) : text;
    }
  }
  const labels = Object.entries(controls).map(([name, it]) =>
    h("label", null, FILTERS[name][1], it),
  );
  const element = h("form.card.query", { onsubmit }, labels, h("button.primary", null, "Search"));
  return { element, fill };
}

export function showSearch(main, signal) {
  const problem = problemLine();
  const [total, choice, tools, rows, notes, pages] = [
    "h2",
    "span",
    "div.buttons",
    "ul.found",
    "div",
    "div",
  ].map((it) => h(it));
  const all = h("input", { type: "checkbox", "aria-label": "Select all on this page" });
  const newer = h("button.small.primary", { onclick: () => load(selected) }, "Show newer results");
  // It keeps its room while it is hidden, so that no row moves when it appears.
  const offerNewer = (isStale) => (newer.style.visibility = isStale ? "visible" : "hidden");
  const head = h("header", null, h("div.buttons", null, all, total, choice, newer), tools);
  const results = h("section.card.results", { "aria-label": "Results" }, head, rows);
  const pager = cursorPager("older", () => results.scrollIntoView());
  const form = searchForm((filters) => {
    asked = null;
    go({ page: "search", ...filters });
  });
  put(main, heading("Search"), form.element, problem, notes, results, pages);

  let asked = null;
  let loading = null;
  let page = null;
  let matches = null;
  // The ids of the selected runs, and whether the runs on other pages are selected too.
  let selected = new Set();
  let isEverything = false;

  function query() {
    const given = Object.entries(FILTERS).map(([own, [name]]) => [name, address()[own]]);
    return { ...Object.fromEntries(given), after: address().older };
  }

  async function load(ticked = []) {
    loading?.abort();
    loading = new AbortController();
    const ended = AbortSignal.any([signal, loading.signal]);
    [page, matches] = [null, null];
    select([]);
    offerNewer(false);
    put(problem);
    try {
      page = await get("views/search", query(), ended);
      selected = new Set([...ticked].filter((id) => page.runs.some((run) => run.id === id)));
      draw();
      // Counting may take much longer than finding one page.
      const isWhole = !page.next && !address().older;
      matches = isWhole ? page.runs.length : (await get("count", page.filters, ended)).count;
    } catch (error) {
      if (ended.aborted) return;
      if (!isRefusal(error)) throw error;
      put(problem, error.message);
    }
    if (page) drawTotals();
    else draw();
  }

  async function checkForNewer() {
    const shown = page;
    if (!shown || newer.style.visibility === "visible") return 2000;
    const states = ({ runs }) => JSON.stringify(runs.map((run) => [run.id, run.status]));
    try {
      const latest = await get("views/search", query(), signal);
      if (page === shown) offerNewer(states(latest) !== states(shown));
    } catch (error) {
      if (!isRefusal(error)) throw error;
      // Searching again shows the reason.
      if (page === shown) offerNewer(true);
    }
    return 2000;
  }

  function row(run) {
    const onchange = ({ target }) =>
      select(target.checked ? [...selected, run.id] : [...selected].filter((id) => id !== run.id));
    return h(
      "li",
      null,
      h("input", { type: "checkbox", value: run.id, "aria-label": `Select ${run.id}`, onchange }),
      h("strong", null, linkTo(run.id)),
      pill(run.status),
      h("small", null, run.workflow, " · ", moment(run.created)),
      h("code", null, run.attributes.join(" ")),
    );
  }

  function draw() {
    results.hidden = !page;
    put(rows, page?.runs.map(row));
    put(
      notes,
      page?.notes.map((each) => note(each)),
    );
    drawTotals();
  }

  function drawTotals() {
    const shown = page?.runs.length ?? 0;
    const counted = matches === null ? "Counting…" : count(matches, "run");
    put(total, matches === 0 ? "No run matches" : counted);
    const caption = page ? `${shown} of ${matches === null ? "many" : number(matches)}` : "";
    update(pages, [caption, page?.next, address().older], () => pager(caption, page?.next));
    select(selected, isEverything);
  }

  function select(ids, everything = false) {
    [selected, isEverything] = [new Set(ids), everything];
    const runs = page?.runs.filter((run) => selected.has(run.id)) ?? [];
    for (const box of rows.querySelectorAll("input")) box.checked = selected.has(box.value);
    // The rows of the last search stay in view until those of this one come.
    rows.inert = all.disabled = !page?.runs.length;
    all.checked = runs.length > 0 && runs.length === page.runs.length;
    all.indeterminate = runs.length > 0 && !all.checked;
    const onclick = () => select(selected, !isEverything);
    const widen = isEverything ? "Select only this page" : `Select all ${number(matches ?? 0)}`;
    const canWiden = all.checked && matches > runs.length;
    const hadFocus = choice.contains(document.activeElement);
    put(
      choice,
      runs.length > 0 &&
        h("small", null, `${number(isEverything ? matches : runs.length)} selected `),
      canWiden && h("button.small", { onclick }, widen),
    );
    if (hadFocus) choice.querySelector("button")?.focus();
    put(tools, actionButton("retry", "Retry…", runs), actionButton("cancel", "Cancel…", runs));
  }

  function actionButton(action, text, runs) {
    const filters = isEverything && page.targets[action];
    const isFit = isEverything ? filters : runs.some((run) => run.actions.includes(action));
    const failed = (error) => signal.aborted || put(problem, error.message);
    function onclick() {
      if (filters) actOnMatches(action, filters, signal, load).catch(failed);
      else if (isFit) actOnRuns(action, runs, load);
    }
    return h("button.small", { "aria-disabled": String(!isFit), onclick }, text);
  }

  function follow() {
    if (signal.aborted || asked === JSON.stringify(query())) return;
    asked = JSON.stringify(query());
    form.fill();
    load();
  }

  all.addEventListener("change", () => select(all.checked ? page.runs.map((run) => run.id) : []));
  onAddress(signal, follow);
  follow();
  repeat(signal, checkForNewer);
}
