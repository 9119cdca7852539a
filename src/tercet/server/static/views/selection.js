// The dialogs that retry or cancel several runs.

import { act, get, isRefusal, post } from "../api.js";
import { count, h, put } from "../dom.js";
import { openDialog } from "../forms.js";
import { note, number } from "./parts.js";

const WORDS = {
  retry: {
    verb: "Retry",
    done: "retried",
    which: "held or failed",
    effect: "Each goes on from where it failed or is held. Finished tasks are not repeated.",
  },
  cancel: {
    verb: "Cancel",
    done: "asked to cancel",
    which: "live",
    effect: "Their tasks and children are cancelled, and their clean-up runs. This is final.",
  },
};

/**
 * `work` is an async generator, which is given the request's members and yields the replies of the
 * bulk route. It is not resumed once the dialog has closed. The dialog stays if some runs refuse.
 */
function confirm(action, total, about, mayBeHeld, work, finished) {
  const { verb, done, effect } = WORDS[action];
  const force = h("input", { type: "checkbox" });
  const progress = h("p.quiet", { "aria-live": "polite" });
  const body = [
    about,
    note(effect),
    action === "cancel" &&
      mayBeHeld &&
      h("label", null, "End held runs too, with no clean-up", force),
    progress,
  ];
  async function submit() {
    const sum = { done: 0, refused: 0, errors: [] };
    const said = () => `${count(sum.done, "run")} ${sum.done === 1 ? "was" : "were"} ${done}.`;
    try {
      for await (const part of work(force.checked ? { force: "true" } : {})) {
        sum.done += part.done;
        sum.refused += part.refused;
        sum.errors.push(...part.errors);
        put(progress, said());
        if (!dialog.open) return `${said()} Any others were left alone.`;
      }
    } finally {
      finished();
    }
    if (!sum.refused) return said();
    const lines = sum.errors.slice(0, 5).map(({ id, error }) => `${id}: ${error.message}`);
    const first = sum.refused > lines.length ? `. The first ${lines.length}` : "";
    throw new Error([`${count(sum.refused, "run")} refused${first}:`, ...lines].join("\n"));
  }
  const runs = count(total, "run");
  const tone = action === "cancel" ? "danger" : "primary";
  const dialog = openDialog(`${verb} ${runs}?`, body, `${verb} ${runs}`, submit, tone);
}

/** Act on those of these runs, which are newest first, that can take the action. */
export function actOnRuns(action, runs, finished) {
  const fit = runs.filter((run) => run.actions.includes(action));
  // Of runs that share a key, the oldest executes first. Cancelling it first would start the next.
  const left = new Set(action === "retry" ? fit.toReversed() : fit);
  async function* work(members) {
    for (const run of [...left]) {
      try {
        await act(run.id, action, members);
        left.delete(run);
        yield { done: 1, refused: 0, errors: [] };
      } catch (error) {
        if (!isRefusal(error)) throw error;
        yield { done: 0, refused: 1, errors: [{ id: run.id, error }] };
      }
    }
  }
  const names = fit.slice(0, 5).map((run) => run.id);
  const others = runs.length - fit.length;
  const about = [
    h("p", null, names.join(", "), fit.length > 5 && ` and ${number(fit.length - 5)} more`),
    others > 0 && note(`Left out, as not ${WORDS[action].which}: ${count(others, "run")}.`),
  ];
  const isHeld = fit.some((run) => run.status === "held");
  confirm(action, fit.length, about, isHeld, work, finished);
}

/** Act on every run that matches `filters`, which are as the API takes them. */
export async function actOnMatches(action, filters, signal, finished) {
  const total = (await get("count", filters, signal)).count;
  const { which } = WORDS[action];
  if (!total) throw new Error(`No run that matches is ${which}.`);
  const given = Object.entries(filters).map(([name, text]) => [name, JSON.stringify(text)]);
  async function* work(members) {
    for (let part = { more: true, after: null }; part.more;) {
      const rest = { limit: "200", after: JSON.stringify(part.after), ...members };
      yield (part = await post(`bulk/${action}`, null, { ...Object.fromEntries(given), ...rest }));
    }
  }
  const about = h("p", null, `Every ${which} run that matches this search, on all of its pages.`);
  confirm(action, total, about, filters.status.includes("held"), work, finished);
}
