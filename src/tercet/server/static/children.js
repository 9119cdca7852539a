// A run's children, a page at a time, newest first.

import { address, amend, bind, onAddress, runLink } from "./address.js";
import { get, isRefusal, repeat } from "./api.js";
import { card, dot, h, update } from "./dom.js";
import { cursorPager } from "./views/parts.js";

const PAGE = 50;
const STATUSES = ["failed", "held", "running", "waiting", "pending", "completed", "cancelled"];

export function childrenPanel(model, signal) {
  const options = [new Option("Any status", ""), ...STATUSES.map((each) => new Option(each))];
  const status = h("select", { "aria-label": "Children to show" }, options);
  bind(status, "children", signal, ["children_after"]);
  const totals = h("span.buttons");
  const body = h("div");
  const element = card("family", "Children", h("div.buttons", null, totals, status), body);
  element.hidden = true;
  const pager = cursorPager("children_after");

  const row = (run) =>
    h(
      "a",
      { href: runLink(run.id) },
      dot(run.status),
      run.id,
      h("small", null, `${run.workflow} · ${run.status}`),
    );

  function draw({ runs, next }) {
    const caption = next ? `${runs.length} of them. There are more.` : `The oldest ${runs.length}`;
    return [
      runs.length ? h("div.links", null, runs.map(row)) : h("p.quiet", null, "No child matches."),
      pager(caption, next),
    ];
  }

  const refresh = repeat(signal, async () => {
    if (!model.run?.children) return 1000;
    const { children_after: after, children } = address();
    const query = { parent: model.run.id, status: children, after, limit: PAGE };
    try {
      const page = await get("runs", query, signal);
      update(body, [page, after], () => draw(page));
    } catch (error) {
      if (!isRefusal(error)) throw error;
      update(body, error.message, () => h("p.problem", null, error.message));
    }
    const { children: total, failed_children: failed } = model.run;
    const onclick = () => amend({ children: "failed", children_after: null });
    update(totals, [total, failed], () => [
      h("small", null, `${total.toLocaleString("en")} in all`),
      failed > 0 && h("button.small.bad", { onclick }, `${failed.toLocaleString("en")} failed`),
    ]);
    element.hidden = false;
    return 1000;
  });
  onAddress(signal, refresh);

  return { element, refresh };
}
