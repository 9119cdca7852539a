// A fork beside its source, from the entry where they part.

import { address, amend, link, onAddress } from "../address.js";
import { count, duration, failure, h, pager, pill, put, update, value } from "../dom.js";
import { timeTaken } from "../layout.js";
import { stepLabel } from "../steps.js";
import { heading, linkTo, note, number, problemLine, watch } from "./parts.js";

export const comparisonLink = (run) => h("a", { href: link({ page: "fork", run }) }, "compare");

function stepCell(run, step) {
  if (!step) return h("td");
  const href = link({ run: run.id, step: `${step.seq}-${step.id}` });
  const about = [step.state, step.ended && duration(timeTaken(step))].filter(Boolean).join(" · ");
  return h(
    "td",
    null,
    h("a", { href }, stepLabel(step, true)),
    " ",
    h("small", null, about),
    step.error
      ? h("code.problem", null, step.error)
      : step.result && h("code", null, `→ ${step.result}`),
  );
}

function table({ source, fork, pairs }) {
  const head = (title, run) =>
    h("th", { scope: "col" }, `${title} `, linkTo(run.id), " ", pill(run.status));
  const row = (pair) =>
    h(
      "tr",
      { "data-differs": pair.differs },
      stepCell(source, pair.source),
      stepCell(fork, pair.fork),
      h("td", null, h("small", null, pair.verdict)),
    );
  const ending = ({ result, error }) =>
    h(
      "td",
      null,
      result && [h("h3", null, "Result"), value(result)],
      error && failure({ ...error, traceback: null }),
    );
  const hasEnding = [source, fork].some((run) => run.result || run.error);
  return h(
    "table",
    null,
    h("thead", null, h("tr", null, head("Source", source), head("Fork", fork), h("td"))),
    h("tbody", null, pairs.map(row)),
    hasEnding && h("tfoot", null, h("tr", null, ending(source), ending(fork), h("td"))),
  );
}

export function showComparison(main, signal) {
  const { run } = address();
  const problem = problemLine();
  const [about, body, pages] = [note(), h("div.card.beside"), h("div")];
  const onchange = () => amend({ only: only.checked ? "differences" : null, start: null });
  const only = h("input", { type: "checkbox", onchange });
  const check = () => (only.checked = Boolean(address().only));
  onAddress(signal, check);
  check();
  const toggle = h("label.toggle", null, only, "Only steps that differ");
  body.hidden = true;
  put(main, heading(`${run} beside its source`, about), toggle, problem, body, pages);

  const query = () => ({ run, only: address().only, start: address().start });
  watch("inspector/-/comparison", query, signal, problem, (page) => {
    body.hidden = toggle.hidden = pages.hidden = !page;
    if (!page) return;
    const { shared, after, differ } = page.counts;
    update(
      about,
      page.counts,
      () =>
        `They share ${count(shared, "step")}, and part after entry ${page.at}. Of ${count(after, "step")} since then, ${number(differ)} ${differ === 1 ? "differs" : "differ"}.`,
    );
    update(body, page, () => table(page));
    const start = Number(address().start ?? 0);
    const end = Math.min(page.total, start + page.page_size);
    const turn = (to) => () => (amend({ start: Math.max(0, to) || null }), body.scrollIntoView());
    const turns = {
      Previous: start > 0 && turn(start - page.page_size),
      Next: end < page.total && turn(end),
    };
    const caption = `Steps ${number(start + 1)} to ${number(end)} of ${number(page.total)}`;
    update(pages, caption, () => (turns.Previous || turns.Next) && pager(caption, turns));
    return page.has_ended ? 15000 : 1000;
  });
}
