// The list of runs, with its filters.

import { address, bind, onAddress, runLink } from "./address.js";
import { get, isRefusal, repeat } from "./api.js";
import { ago, dot, h, put, update } from "./dom.js";

const STATUSES = ["running", "waiting", "held", "failed", "pending", "completed", "cancelled"];
const PAGE = 100;

export function showList(element, signal) {
  // Where each page after the first begins.
  let pages = [];
  let shown = { runs: [] };

  const filter = () => {
    pages = [];
    refresh();
  };
  const choice = (value, text = value) => h("option", { value }, text);
  const status = h("select", { "aria-label": "Status", onchange: filter });
  const workflow = h("select", { "aria-label": "Workflow", onchange: filter });
  put(
    status,
    choice("", "Any status"),
    STATUSES.map((each) => choice(each)),
  );
  put(workflow, choice("", "Any workflow"));
  const search = h("input", {
    type: "search",
    placeholder: "Run id, key or workflow",
    "aria-label": "Run id, key or workflow",
    oninput: filter,
  });
  for (const [name, control] of Object.entries({ search, status, workflow }))
    bind(control, name, signal);
  const rows = h("div.rows");
  element.append(h("div.filters", null, search, status, workflow), rows);

  function row(run) {
    const waits = run.waits_for.map((each) => each.replace(/^an answer to .*/, "an answer"));
    const state = waits.length ? `waits for ${[...new Set(waits)].join(", ")}` : run.status;
    return h(
      "a.row",
      { href: runLink(run.id), "aria-current": run.id === address().run && "page" },
      dot(run.status),
      h("strong", null, run.id),
      h("time", null, ago(run.created)),
      h("span.about", null, run.parent && "↳ ", run.workflow, " · ", state),
    );
  }

  function draw() {
    const turn = (text, to) => h("button", { onclick: () => ((pages = to), refresh()) }, text);
    const none =
      status.value || workflow.value || search.value ? "No run matches." : "No runs yet.";
    const ages = shown.runs.map((run) => ago(run.created));
    update(rows, [shown, address().run, pages, none, ages], () => [
      shown.runs.length ? shown.runs.map(row) : h("p.quiet", null, shown.problem ?? none),
      h(
        "div.pages",
        null,
        pages.length > 0 && turn("Newer", pages.slice(0, -1)),
        shown.next && turn("Older", [...pages, shown.next]),
      ),
    ]);
  }

  /** The store finds a run by its whole id, key or workflow. Parts match among the newest. */
  async function find(query, text) {
    const [recent, ...exact] = await Promise.all([
      get("runs", { ...query, limit: 1000 }),
      get("runs/-", { run: text }).then(
        (run) => ({ runs: [run] }),
        () => ({ runs: [] }),
      ),
      get("runs", { ...query, key: text }),
      get("runs", { ...query, workflow: text }),
    ]);
    const has = (field) => field?.toLowerCase().includes(text.toLowerCase());
    const runs = [...exact.flatMap((each) => each.runs), ...recent.runs]
      .filter((run) => [run.id, run.key, run.workflow].some(has))
      .filter((run) => ["status", "workflow"].every((by) => !query[by] || run[by] === query[by]));
    return { runs: [...new Map(runs.map((run) => [run.id, run])).values()].slice(0, PAGE) };
  }

  const refresh = repeat(signal, async () => {
    const query = { status: status.value, workflow: workflow.value, limit: PAGE };
    const text = search.value.trim();
    try {
      shown = await (text ? find(query, text) : get("runs", { ...query, after: pages.at(-1) }));
    } catch (error) {
      if (isRefusal(error)) shown = { runs: [], problem: error.message };
    }
    const known = new Set([...workflow.options].map((option) => option.value));
    for (const name of new Set(shown.runs.map((run) => run.workflow))) {
      if (!known.has(name)) workflow.append(choice(name));
    }
    draw();
    return text ? 5000 : 1500;
  });

  onAddress(signal, draw);
  return { refresh };
}
