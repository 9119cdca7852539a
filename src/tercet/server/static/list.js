// The list of runs, with its filters.

import { address, bind, onAddress, runLink } from "./address.js";
import { ago, count, dot, h, update } from "./dom.js";
import { cursorPager, note, number, problemLine, STATUSES, watch } from "./views/parts.js";

export function showList(element, signal) {
  const choices = (any, names) => [new Option(any, ""), ...names.map((each) => new Option(each))];
  const status = h("select", { "aria-label": "Status" }, choices("Any status", STATUSES));
  const workflow = h("select", { "aria-label": "Workflow" }, choices("Any workflow", []));
  const search = h("input", {
    type: "search",
    placeholder: "Run id, key or workflow",
    "aria-label": "Run id, key or workflow",
  });
  for (const [name, control] of Object.entries({ search, status, workflow }))
    bind(control, name, signal, ["after"]);
  // The search page suggests these.
  const workflows = h("datalist", { id: "workflows" });
  const [problem, runs, pages] = [problemLine(), h("div"), h("div")];
  const rows = h("div.rows", null, problem, runs, pages);
  const pager = cursorPager("after", () => rows.scrollTo(0, 0));
  element.append(h("div.filters", null, search, status, workflow, workflows), rows);
  let shown = null;

  const row = (run) =>
    h(
      "a.row",
      { href: runLink(run.id), "aria-current": run.id === address().run && "page" },
      dot(run.status),
      h("strong", null, run.id),
      h("time", null, ago(run.created)),
      h("span.about", null, run.parent && "↳ ", run.workflow, " · ", run.state),
    );

  function drawRuns() {
    const ages = shown?.runs.map((run) => ago(run.created));
    update(runs, [shown, address().run, ages], () =>
      shown?.runs.length ? shown.runs.map(row) : shown && note(shown.none),
    );
  }

  function captionOf({ runs, next, scanned }) {
    if (scanned)
      return `Parts of names were looked for in only ${number(scanned)} runs. Older goes on.`;
    return next ? `${count(runs.length, "run")}. There are more.` : `The oldest ${runs.length}`;
  }

  function query() {
    const { search, status, workflow, after } = address();
    return { text: search?.trim(), status, workflow, after };
  }

  const refresh = watch("views/runs", query, signal, problem, (page) => {
    const isFiltered = Object.values(query()).some(Boolean);
    shown = page && { ...page, none: isFiltered ? "No run matches." : "No runs yet." };
    drawRuns();
    const caption = page ? captionOf(page) : "";
    update(pages, [caption, page?.next, address().after], () => pager(caption, page?.next));
    if (!page) return;
    const known = new Set([...workflow.options].map((option) => option.value));
    for (const name of page.workflows)
      if (!known.has(name)) workflow.append(new Option(name, name));
    update(workflows, page.workflows, () => page.workflows.map((name) => new Option(name, name)));
    return query().text ? 5000 : 1500;
  });

  onAddress(signal, drawRuns);
  return { refresh };
}
