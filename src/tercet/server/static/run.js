// One run's page. It polls for what has changed, and the run's stream hurries the poll.

import * as actions from "./actions.js";
import { address, amend, onAddress } from "./address.js";
import { get, isRefusal, repeat } from "./api.js";
import { childrenPanel } from "./children.js";
import {
  card,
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
import { graphPanel } from "./graph.js";
import { outputPanel } from "./output.js";
import { questionsPanel } from "./questions.js";
import { stepsPanel } from "./steps.js";
import { timelinePanel } from "./timeline.js";
import { comparisonLink } from "./views/comparison.js";
import { conversationLink, turnCard } from "./views/conversation.js";
import { linkTo } from "./views/parts.js";

const ENDED = ["completed", "failed", "cancelled"];

/** A step's name in the address. Its number would change if a restart dropped older steps. */
const nameOf = (step) => `${step.seq}-${step.id}`;

export function showRun(main, id, leaving, changed) {
  const replaced = new AbortController();
  const signal = AbortSignal.any([leaving, replaced.signal]);
  // What the panels share. Steps are indexed by their numbers.
  const model = { run: null, steps: [], marks: [], now: 0, selected: null };
  let view = null;
  let version = 0;

  const select = (step) => amend({ step: nameOf(step) });
  const fork = (at) => actions.fork(model.run, at);
  const title = h("div.title");
  const buttons = h("div.buttons");
  const about = h("div.about");
  const standing = h("div.standing");
  const refused = h("div.standing");
  const published = h("div.standing");
  const input = h("div.input");
  const questions = questionsPanel(model, signal, () => refresh());
  const children = childrenPanel(model, signal);
  const output = outputPanel(id, signal, () => refresh());
  const graph = graphPanel(model, signal);
  const timeline = timelinePanel(model, signal, select);
  const steps = stepsPanel(model, signal, select, fork);
  const stack = h(
    "div.stack",
    null,
    questions.element,
    refused,
    standing,
    published,
    children.element,
  );
  const page = [
    h("header.top", null, title, buttons, about),
    h("div.now", null, stack, output.element),
    graph.element,
    timeline.element,
    steps.element,
    input,
  ];
  put(main);

  function followSelection() {
    const { step: name } = address();
    const number = name ? model.steps.findIndex((step) => nameOf(step) === name) : -1;
    if (number === (model.selected ?? -1)) return;
    model.selected = number < 0 ? null : number;
    timeline.reveal();
    steps.reveal();
  }
  onAddress(signal, followSelection);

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
      button("Fork…", () => fork(actions.beforeFailure(model.run, model.steps))),
      isLive && button("Cancel…", actions.cancel),
    ]);
    const age = Math.max(0, (run.ended ?? model.now) - run.created);
    const texts = {
      Workflow: run.workflow,
      Started: moment(run.created),
      [isLive ? "Age" : "Took"]:
        isLive && age < 1 ? "0 s" : duration(isLive ? Math.floor(age) : age),
      Queue: run.queue !== "default" && run.queue,
      Version: run.version,
      Key: run.key,
      Priority: run.priority !== 0 && run.priority,
      [run.missed_deadline ? "Missed its deadline" : "Deadline"]:
        run.deadline && moment(run.deadline),
      Attributes: run.attributes,
      Tokens: run.usage && tokens(run.usage),
      Unread: Object.entries(run.unread)
        .map(([name, n]) => `${n} on ${name}`)
        .join(", "),
    };
    const links = {
      Parent: run.parent && linkTo(run.parent),
      "Fork of": run.source && [
        linkTo(run.source.id),
        `, at entry ${run.source.at} · `,
        comparisonLink(run.id),
      ],
      Thread: run.is_turn && conversationLink(run.id, "as a conversation"),
    };
    update(about, [texts, run.source], () => facts({ ...texts, ...links }));
  }

  function refusedCard({ count, last }, isLive) {
    const edit = (channel) => () => actions.send(model.run, refresh, channel);
    const item = (each) =>
      h(
        "div.refusal",
        null,
        h("p", null, h("strong", null, each.channel), " ", each.message),
        value(each.value),
        isLive && h("button.small", { onclick: edit(each.channel) }, "Send again…"),
      );
    const cut = count > last.length && h("small", null, `the last ${last.length} of ${count}`);
    const list = h("div.failure", null, last.toReversed().map(item));
    return card("refused", "Refused messages", cut, list);
  }

  function standingOf(run) {
    if (run.status === "completed" && run.is_turn && run.result.text === "null")
      return turnCard(run, signal);
    if (run.status === "completed") return card("result", "Result", null, value(run.result));
    if (run.error) return card("error", "Error", null, failure(run.error));
    if (run.held) return card("error", "Held", null, failure(run.held));
    const waits = run.waits.filter((each) => !each.startsWith("an answer to "));
    const lines = waits.map((each) => `Waiting for ${each}`);
    if (run.until && run.until !== run.deadline)
      lines.push(`A timer is set for ${moment(run.until)}`);
    if (run.not_before > model.now) {
      lines.push(`It begins at ${moment(run.not_before)}`);
    } else if (run.status === "pending" || (run.due && run.due < model.now - 2)) {
      const why = run.needs_caller === "left" ? "its last one left" : "its context is not stored";
      lines.push(
        run.needs_caller && !run.cancelling
          ? `Waiting for a caller, since ${why}: call the graph with None as its input`
          : `Waiting for a worker${model.unserved ? `: ${model.unserved}` : ""}`,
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

  function take(news) {
    const { run } = news;
    if (model.run && run.status !== model.run.status) changed();
    if (news.view !== view) model.steps = [];
    for (const step of news.steps) model.steps[step.number] = step;
    Object.assign(model, { run, marks: news.marks });
    const isLive = !ENDED.includes(run.status);
    update(
      refused,
      [run.refused, isLive],
      () => run.refused.count > 0 && refusedCard(run.refused, isLive),
    );
    update(
      input,
      run.args,
      () => run.args.text !== "[]" && card("args", "Arguments", null, value(run.args)),
    );
    const said = news.published;
    update(published, said, () => said && card("published", "Published status", null, value(said)));
    questions.refresh();
    children.refresh();
    output.follow();
    if (run.is_graph) graph.refresh();
  }

  const refresh = repeat(signal, async () => {
    let news;
    try {
      news = await get("inspector/-", { run: id, view, since: version }, signal);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      const heading = h("h1", null, "This run cannot be shown");
      put(main, h("div.blank", null, heading, h("p", null, error.message)));
      return 1000;
    }
    if (model.run && news.run && news.run.created !== model.run.created) {
      // The run was purged, and another has taken its id.
      replaced.abort();
      showRun(main, id, leaving, changed);
      return 0;
    }
    if (main.firstChild !== page[0]) put(main, page);
    Object.assign(model, { now: news.now, unserved: news.unserved });
    if (news.run) take(news);
    for (const step of model.steps) step.idle = news.idle[step.number];
    ({ view, version } = news);
    const { run } = model;
    drawTop(run);
    const isLate = run.due && run.due < model.now - 2;
    const { status, result, error, held, waits, until, needs_caller } = run;
    const causes = [
      status,
      result,
      error,
      held,
      waits,
      until,
      needs_caller,
      isLate,
      model.unserved,
      run.not_before > model.now,
    ];
    update(standing, causes, () => standingOf(run));
    if (news.run || !run.ended) {
      timeline.refresh();
      steps.refresh();
      followSelection();
    }
    return run.status === "running" ? 150 : 1000;
  });
}
