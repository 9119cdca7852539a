// The open questions of all runs, each with its form.

import { address, runLink } from "../address.js";
import { ago, arrange, count, h, put, update } from "../dom.js";
import { questionCard } from "../questions.js";
import {
  cursorPager,
  heading,
  keyedList,
  linkTo,
  note,
  number,
  problemLine,
  watch,
} from "./parts.js";

/** The first questions of one run, and a link to the rest. */
export function questionsOf(answered) {
  const [cards, rest] = [h("div.stack"), h("p")];
  function draw(run) {
    arrange(
      cards,
      (run.questions ?? []).map((each) => questionCard(run, each, answered)),
    );
    const more = run.more > 0 && `${count(run.more, "more question")} of this run`;
    update(rest, more, () => more && h("a", { href: runLink(run.id) }, more));
  }
  return { element: h("div.questions", null, cards, rest), draw };
}

export function showInbox(main, signal) {
  const problem = problemLine();
  const [list, scope, pages] = [h("div.stack.inbox"), h("div"), h("div")];
  const pager = cursorPager("older", () => main.firstChild.scrollIntoView());
  const show = keyedList(list, (run) => run.id, asker);
  put(
    main,
    heading("Inbox", note("The questions that runs are asking.")),
    problem,
    list,
    scope,
    pages,
  );

  // The run whose form is in use stays, even if newer ones push it off the page.
  let inUse = null;
  let order = [];
  let shownAfter;

  function asker({ id }) {
    const head = h("header");
    const questions = questionsOf(() => refresh());
    function draw(run) {
      const about = [run.workflow, `started ${ago(run.created)}`, ...run.attributes].join(" · ");
      update(head, [about, run.damaged], () => [
        h("h2", null, linkTo(run.id)),
        h("small", null, about),
        run.damaged && h("p.problem", null, run.damaged),
      ]);
      questions.draw(run);
    }
    const oninput = () => (inUse = { id, after: address().older });
    const attributes = { "aria-label": id, oninput };
    return { element: h("section.asker", attributes, head, questions.element), draw };
  }

  function query() {
    const after = address().older;
    return { after, keep: inUse && inUse.after === after ? inUse.id : null };
  }

  const refresh = watch("views/inbox", query, signal, problem, (page) => {
    const { older } = address();
    const runs = new Map((page?.runs ?? []).map((run) => [run.id, run]));
    // A run that is new to the page goes last, so that no button moves from under the pointer.
    const known = shownAfter === older ? order.filter((id) => runs.has(id)) : [];
    [order, shownAfter] = [[...new Set([...known, ...runs.keys()])], older];
    show(order.map((id) => runs.get(id)));
    const isPartial = page?.is_partial;
    const none = page && !runs.size && (older ? "No older run is asking." : "No question is open.");
    const said = isPartial
      ? `Only ${number(page.scanned)} live runs were looked through. Older goes on.`
      : none;
    update(scope, said, () => said && note(said));
    const caption = page?.next && !isPartial ? "More runs are asking." : "";
    update(pages, [caption, page?.next, older], () => pager(caption, page?.next));
    return page?.scanned > 1000 ? 10000 : 1500;
  });
}
