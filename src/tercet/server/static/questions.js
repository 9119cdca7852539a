// A run's open questions, each with a form.

import { address, amend, onAddress } from "./address.js";
import { post } from "./api.js";
import { announce, arrange, card, h, pager, update, value } from "./dom.js";
import { answerForm, showProblem } from "./forms.js";

const PAGE = 10;
const quote = JSON.stringify;

/** Each question's card, kept so that what was typed is still there after a visit elsewhere. */
const cards = new Map();

/**
 * The card for a question of a run's overview. It is the same element for as long as it is the same
 * question. `answered` is called once an answer is stored.
 */
export function questionCard(run, question, answered) {
  const { id, asked, payload, shape, refusal } = question;
  const key = quote([run.id, run.created, id, asked, payload]);
  if (!cards.has(key)) {
    const form = answerForm(shape, async (text) => {
      const members = { id: quote(id), asked: quote(asked), value: text };
      await post("inspector/-/answer", { run: run.id }, members);
      announce(`Your answer was sent to ${run.id}.`);
      cards.get(key).answered();
    });
    const unread = h("p.quiet", null, "This has an answer, which the run has yet to read.");
    const ask = h("div.ask", null, value(payload), form);
    const element = card("question", "Question", h("code", null, id), ask, unread);
    cards.set(key, { element, form, unread });
  }
  const kept = Object.assign(cards.get(key), { answered });
  kept.unread.hidden = !question.is_answered;
  kept.form.inert = question.is_answered;
  if (refusal && refusal.seq !== kept.refused) {
    kept.refused = refusal.seq;
    announce("");
    showProblem(kept.form, `The run refused the answer. ${refusal.message}`);
    // The form lost the keyboard's focus while the run was reading the answer.
    if (document.activeElement === document.body)
      kept.form.querySelector("[aria-invalid=true]")?.focus({ preventScroll: true });
  }
  return kept.element;
}

export function questionsPanel(model, signal, answered) {
  const pages = h("div");
  const list = h("div.stack");

  function refresh() {
    if (!model.run) return;
    const all = model.run.questions;
    const last = Math.max(1, Math.ceil(all.length / PAGE));
    const page = Math.max(1, Math.min(last, parseInt(address().questions) || 1));
    const [from, to] = [(page - 1) * PAGE, Math.min(all.length, page * PAGE)];
    const shown = all.slice(from, to).map((each) => questionCard(model.run, each, answered));
    arrange(list, shown);
    const turn = (by) => () => amend({ questions: page + by });
    const turns = { Previous: page > 1 && turn(-1), Next: page < last && turn(1) };
    const caption = `Questions ${from + 1} to ${to} of ${all.length.toLocaleString("en")}`;
    update(pages, caption, () => last > 1 && pager(caption, turns));
  }

  onAddress(signal, refresh);
  return { element: h("div.questions", null, pages, list), refresh };
}
