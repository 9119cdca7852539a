// A graph's thread as a conversation, and what one of its turns has added to it.

import { address, amend, link } from "../address.js";
import { get, isRefusal } from "../api.js";
import { card, facts, failure, h, moment, pill, put, tokens, update, value } from "../dom.js";
import { questionsOf } from "./inbox.js";
import { cursorPager, heading, keyedList, linkTo, note, problemLine, watch } from "./parts.js";

export const conversationLink = (run, text) =>
  h("a", { href: link({ page: "thread", run, find: 1 }) }, text);

const folded = (title, shown) => h("details", null, h("summary", null, title), value(shown));

/** `names` has the name of each tool call so far, by its id. */
function message(each, names) {
  for (const { id, name } of each.calls) if (id) names.set(id, name);
  const name = each.name || names.get(each.answers);
  const remarks = [
    each.is_error && "failed",
    each.is_edit && "edited",
    each.usage && tokens(each.usage),
  ];
  const call = (it) => h("div.call", null, h("h3", null, `Calls ${it.name}`), value(it.arguments));
  return h(
    "article.message",
    { "data-role": each.role, "data-failed": each.is_error },
    h(
      "header",
      null,
      h("strong", null, each.role, name && ` · ${name}`),
      h("small", null, remarks.filter(Boolean).join(" · ")),
    ),
    each.others.map((it) => folded(it.kind, it.value)),
    each.texts.map(value),
    each.calls.map(call),
  );
}

function contents(turn) {
  if (turn.problem) return h("p.problem", null, turn.problem);
  const names = new Map();
  const labelled = (title, shown) => h("div", null, h("h3", null, title), value(shown));
  // Beside messages, the rest of the state matters less.
  const change = ([title, shown]) => (turn.messages.length ? folded : labelled)(title, shown);
  const isIdle = !turn.messages.length && !turn.changes.length && turn.status === "completed";
  return [
    turn.goes_back_to && note(`This goes on from the checkpoint ${turn.goes_back_to}.`),
    turn.is_edit && note("The state was edited."),
    turn.input && labelled("Input", turn.input),
    turn.messages.map((each) => message(each, names)),
    turn.changes.map(change),
    isIdle && note("This turn added nothing to the state."),
    turn.error && failure({ ...turn.error, traceback: null }),
  ];
}

/** For a run's page, in place of a result, which a turn does not have. */
export function turnCard(run, signal) {
  const body = h("div.said");
  get("inspector/-/turn", { run: run.id }, signal).then(
    (turn) => put(body, contents(turn)),
    (error) => isRefusal(error) && put(body, h("p.problem", null, error.message)),
  );
  return card("result", "This turn", conversationLink(run.id, "The whole conversation"), body);
}

export function showConversation(main, signal) {
  const { run } = address();
  const problem = problemLine();
  const [top, pages, list] = [
    h("div", null, heading("Conversation")),
    h("div"),
    h("div.stack.turns"),
  ];
  const pager = cursorPager("older");
  const show = keyedList(list, (turn) => turn.id, turnPanel);
  put(main, top, problem, pages, list);
  let isNew = true;

  function turnPanel({ id }) {
    const [head, body] = [h("header"), h("div.said")];
    const questions = questionsOf(() => refresh());
    function draw(turn) {
      const about = [
        turn.state !== turn.status && turn.state,
        moment(turn.created),
        turn.usage && `tokens: ${tokens(turn.usage)}`,
      ];
      update(head, [turn.status, about], () => [
        h("div.buttons", null, h("h2", null, linkTo(id)), pill(turn.status)),
        h("small", null, about.filter(Boolean).join(" · ")),
      ]);
      update(body, { ...turn, questions: null }, () => contents(turn));
      questions.draw(turn);
    }
    const attributes = { "aria-label": `Turn ${id}`, "aria-current": id === run && "true" };
    return { element: h("section.card.turn", attributes, head, body, questions.element), draw };
  }

  const query = () => ({ run, after: address().older, find: address().find });
  const refresh = watch("inspector/-/conversation", query, signal, problem, (page) => {
    if (page && address().find) amend({ find: null, older: page.after });
    const { older } = address();
    const caption = page?.next ? `${page.turns.length} turns. There are older ones.` : "";
    update(pages, [caption, page?.next, older], () => pager(caption, page?.next));
    show(page?.turns ?? []);
    if (!page) return;
    const name = page.next || older ? "Tokens in these turns" : "Tokens";
    update(top, [name, page.usage], () =>
      heading(`Thread ${page.thread}`, facts({ [name]: page.usage && tokens(page.usage) })),
    );
    if (isNew) list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
    isNew = false;
    return page.turns.some((turn) => turn.status === "running") ? 1000 : 2000;
  });
}
