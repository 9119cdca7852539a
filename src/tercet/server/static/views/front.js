// The front page, which says whether anything is wrong.

import { link } from "../address.js";
import { ago, card, count, dot, duration, h, moment, pill, put, update } from "../dom.js";
import { heading, keyedList, linkTo, note, number, problemLine, STATUSES, watch } from "./parts.js";
import { actOnRuns } from "./selection.js";

const searchFor = (status) => link({ page: "search", is: status });

export function showFrontPage(main, signal) {
  const problem = problemLine();
  const [verdict, counts, pending, workers] = [1, 2, 3, 4].map(() => h("div.standing"));
  const held = causesPanel("held", "Held runs", () => refresh());
  const failed = causesPanel("failed", "Failures", () => refresh());
  const lower = h("div.halves", null, pending, workers);
  put(main, heading("Overview"), problem, verdict, counts, held.element, failed.element, lower);

  const refresh = watch("views/front", () => ({}), signal, problem, draw);
  function draw(page) {
    if (!page) return;
    update(verdict, page.problems, () => verdictCard(page.problems));
    update(counts, page.counts, () => tiles(page.counts));
    held.draw(page.held, page.counts.held);
    failed.draw(page.failed, page.counts.failed);
    const waited = page.pending && Math.max(0, Math.floor(page.now - page.pending.due));
    update(pending, [page.pending, waited], () => pendingCard(page.pending, waited));
    const ids = page.workers.map((each) => [each.id, each.draining, each.workflows]);
    update(workers, [ids, page.versions], () => workersCard(page));
    return 3000;
  }
}

function verdictCard(problems) {
  if (!problems.length) {
    const fine =
      "No run is held or late for a worker, and none of the newest failures is from the last 24 hours.";
    return card("result", "Nothing needs attention", null, note(fine));
  }
  const line = ({ text, address }) =>
    h("li", null, address ? h("a", { href: link(address) }, text) : text);
  return card("error", "Needs attention", null, h("ul.problems", null, problems.map(line)));
}

function tiles(counts) {
  const tile = (status) =>
    h(
      "a.tile",
      { href: searchFor(status), "data-state": counts[status] ? status : "none" },
      h("strong", null, number(counts[status])),
      " ",
      status,
    );
  return h("div.tiles", null, STATUSES.map(tile));
}

/** Held or failed runs, in groups that have the same cause. */
function causesPanel(status, title, changed) {
  const scope = h("small");
  const list = h("div");
  const element = card("causes", title, scope, list);
  element.hidden = true;
  const keyOf = (group) => JSON.stringify([group.type, group.pattern]);
  const show = keyedList(list, keyOf, () => causeGroup(changed));
  function draw({ groups, cut_at: cut }, total) {
    element.hidden = !groups.length;
    update(scope, [cut, total], () => [
      cut && `Only the newest ${cut} of ${number(total)} were looked at. `,
      h("a", { href: searchFor(status) }, "See all"),
    ]);
    show(groups);
  }
  return { element, draw };
}

function causeGroup(changed) {
  const summary = h("summary");
  const body = h("div.members");
  const line = (run) =>
    h("li", null, linkTo(run.id), h("span", null, run.message), h("small", null, moment(run.at)));
  function draw({ type, pattern, runs }) {
    const isUniform = runs.every((run) => run.message === runs[0].message);
    const last = ago(Math.max(...runs.map((run) => run.at)));
    const workflows = [...new Set(runs.map((run) => run.workflow))].join(", ");
    update(summary, [runs, last], () => [
      h("span.cause", null, h("strong", null, type), " ", isUniform ? runs[0].message : pattern),
      h("small", null, `${count(runs.length, "run")} · ${workflows} · ${last}`),
    ]);
    const button = (action, text) =>
      runs[0].actions.includes(action) &&
      h("button.small", { onclick: () => actOnRuns(action, runs, changed) }, text);
    update(body, runs, () => [
      h("div.buttons", null, button("retry", "Retry these…"), button("cancel", "Cancel these…")),
      h("ul", null, runs.map(line)),
    ]);
  }
  return { element: h("details.group", null, summary, body), draw };
}

function pendingCard(run, waited) {
  const since =
    run && `, of ${run.workflow}, has been due for ${waited ? duration(waited) : "0 s"}.`;
  const body = run
    ? [
        h("p", null, linkTo(run.id), since),
        run.why_unserved && h("p.problem", null, `It cannot start: ${run.why_unserved}.`),
      ]
    : note("No run is waiting for a worker.");
  return card("waits", "Oldest pending run", null, body);
}

function workersCard({ workers, versions }) {
  const worker = (each) =>
    h(
      "li",
      null,
      h("span", null, dot(each.draining ? "waiting" : "running"), ` ${each.host}, pid ${each.pid}`),
      each.draining && pill("draining"),
      h("code", null, each.versions.join(", ")),
      h("small", null, `queue ${each.queues.join(", ")} · since ${moment(each.started)}`),
    );
  const version = (each) => {
    const parts = [count(each.workers, "worker"), count(each.runs, "live run")];
    if (each.needed_by) parts.push(`needed by ${number(each.needed_by)}`);
    if (each.held) parts.push(`${number(each.held)} held`);
    const about = h("small", null, [...parts, each.workflows.join(", ")].join(" · "));
    return h("li", null, h("code", null, each.version), about);
  };
  return card(
    "workers",
    "Workers",
    null,
    workers.length ? h("ul.lines", null, workers.map(worker)) : note("No worker is live."),
    versions.length > 0 && [h("h3", null, "Versions"), h("ul.lines", null, versions.map(version))],
  );
}
