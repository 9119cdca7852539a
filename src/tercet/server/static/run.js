// One run's page. It polls for what has changed, and the run's stream hurries the poll.

import * as actions from "./actions.js";
import { runLink } from "./address.js";
import { act, get, isRefusal, repeat } from "./api.js";
import {
  card,
  dot,
  duration,
  facts,
  failure,
  h,
  moment,
  pill,
  put,
  tokens,
  update,
  value,
} from "./dom.js";
import { answerForm } from "./forms.js";
import { graphPanel } from "./graph.js";
import { outputPanel } from "./output.js";
import { stepsPanel } from "./steps.js";
import { timelinePanel } from "./timeline.js";

const ENDED = ["completed", "failed", "cancelled"];
const CHILDREN = 100;

export function showRun(main, id, signal, changed) {
  // What the panels share. Steps are indexed by their numbers.
  const model = { run: null, steps: [], marks: [], now: 0, selected: null };
  let view = null;
  let version = 0;

  const select = (number) => {
    model.selected = number;
    timeline.reveal();
    steps.reveal();
  };
  const fork = (at) => actions.fork(model.run, at);
  const title = h("div.title");
  const buttons = h("div.buttons");
  const about = h("div.about");
  const questions = h("div.questions");
  const standing = h("div.standing");
  const children = h("div.children");
  const input = h("div.input");
  const output = outputPanel(id, signal, () => refresh());
  const graph = graphPanel(id, signal, fork);
  const timeline = timelinePanel(model, signal, select);
  const steps = stepsPanel(model, signal, select, fork);
  const page = [
    h("header.top", null, title, buttons, about),
    h("div.now", null, h("div.stack", null, questions, standing, children), output.element),
    graph.element,
    timeline.element,
    steps.element,
    input,
  ];
  put(main);

  function drawTop(run) {
    const isLive = !ENDED.includes(run.status);
    const button = (text, action) =>
      h("button", { onclick: () => action(model.run, refresh) }, text);
    update(title, [run.status, run.cancelling], () => [
      h("h1", null, run.id),
      pill(run.status),
      run.cancelling && pill("cancelling"),
    ]);
    update(buttons, run.status, () => [
      ["failed", "held"].includes(run.status) && button("Retry…", actions.retry),
      isLive && button("Send…", actions.send),
      button("Fork…", () => fork()),
      isLive && button("Cancel…", actions.cancel),
    ]);
    const age = Math.max(0, (run.ended ?? model.now) - run.created);
    const texts = {
      Workflow: run.workflow,
      Started: moment(run.created),
      [isLive ? "Age" : "Took"]:
        isLive && age < 1 ? "0 s" : duration(isLive ? Math.floor(age) : age),
      Queue: run.queue !== "default" && run.queue,
      Key: run.key,
      Tokens: run.usage && tokens(run.usage),
      Unread: Object.entries(run.unread)
        .map(([name, n]) => `${n} on ${name}`)
        .join(", "),
    };
    const parent = run.parent && h("a", { href: runLink(run.parent) }, run.parent);
    update(about, texts, () => facts({ ...texts, Parent: parent }));
  }

  /** A card stays as it is while its question is open, so that nothing typed is lost. */
  function drawQuestions(open) {
    const cards = new Map([...questions.children].map((each) => [each.dataset.key, each]));
    for (const question of open.slice(0, 50)) {
      const key = JSON.stringify(question);
      if (cards.delete(key)) continue;
      const send = (text) => act(id, "answer", { id: JSON.stringify(question.id), value: text });
      const form = answerForm(question.shape, (text) => send(text).then(refresh));
      const tag = h("code", null, question.id);
      const made = card(
        "question",
        "Question",
        tag,
        h("div.ask", null, value(question.payload), form),
      );
      made.dataset.key = key;
      questions.append(made);
    }
    for (const gone of cards.values()) gone.remove();
  }

  function standingOf(run) {
    if (run.status === "completed") return card("result", "Result", null, value(run.result));
    if (run.error) return card("error", "Error", null, failure(run.error));
    if (run.held) return card("error", "Held", null, failure(run.held));
    const waits = run.waits.filter((each) => !each.startsWith("an answer to "));
    const lines = waits.map((each) => `Waiting for ${each}`);
    if (run.until) lines.push(`A timer is set for ${moment(run.until)}`);
    if (run.status === "pending" || (run.due && run.due < model.now - 2)) {
      const why = run.needs_caller === "left" ? "its last one left" : "its context is not stored";
      lines.push(
        run.needs_caller && !run.cancelling
          ? `Waiting for a caller, since ${why}: call the graph with None as its input`
          : `Waiting for a worker that has ${run.workflow} and serves the queue ${run.queue}`,
      );
    }
    return (
      lines.length > 0 &&
      card(
        "waits",
        "Waiting",
        null,
        lines.map((each) => h("p", null, each)),
      )
    );
  }

  async function drawChildren() {
    const { runs, next } = await get("runs", { parent: id, limit: CHILDREN }, signal);
    const row = (run) =>
      h("a", { href: runLink(run.id) }, dot(run.status), run.id, h("small", null, run.workflow));
    const more = next && h("small", null, `the newest ${CHILDREN}`);
    const list = () => h("div.links", null, runs.toReversed().map(row));
    update(children, runs, () => runs.length > 0 && card("family", "Children", more, list()));
  }

  const refresh = repeat(signal, async () => {
    try {
      const news = await get("inspector/-", { run: id, view, since: version }, signal);
      if (news.view !== view) Object.assign(model, { steps: [], selected: null });
      if (main.firstChild !== page[0]) put(main, page);
      ({ view, version, now: model.now } = news);
      if (news.run) {
        if (model.run && news.run.status !== model.run.status) changed();
        for (const step of news.steps) model.steps[step.number] = step;
        Object.assign(model, { run: news.run, marks: news.marks });
        drawQuestions(news.run.questions);
        const { args } = news.run;
        update(
          input,
          args,
          () => args.text !== "[]" && card("args", "Arguments", null, value(args)),
        );
        output.follow();
        if (news.run.is_graph) graph.refresh(model);
      }
      const { run } = model;
      drawTop(run);
      const isLate = run.due && run.due < model.now - 2;
      update(standing, [run.status, run.waits, run.until, run.held, isLate], () => standingOf(run));
      if (news.run || !run.ended) {
        timeline.refresh();
        steps.refresh();
      }
      if (run.children > 0) await drawChildren();
      return run.status === "running" ? 150 : 1000;
    } catch (error) {
      if (isRefusal(error)) {
        const heading = h("h1", null, "This run cannot be shown");
        put(main, h("div.blank", null, heading, h("p", null, error.message)));
      } else if (!signal.aborted && error instanceof TypeError) {
        reportError(error);
      }
      return 1000;
    }
  });
}
