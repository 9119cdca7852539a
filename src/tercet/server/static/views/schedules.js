// Schedules, with their next times and the buttons that pause, resume and trigger them.

import { link } from "../address.js";
import { newId, post } from "../api.js";
import { announce, facts, h, moment, pill, put, update } from "../dom.js";
import { openDialog } from "../forms.js";
import { heading, keyedList, linkTo, note, problemLine, watch } from "./parts.js";

const act = (schedule, action, members) => post(`schedules/-/${action}`, { schedule }, members);

export function showSchedules(main, signal) {
  const problem = problemLine();
  const [list, none] = [h("div.stack"), note("This store has no schedules.")];
  none.hidden = true;
  const show = keyedList(
    list,
    ({ name }) => name,
    () => scheduleCard(() => refresh()),
  );
  put(main, heading("Schedules", note("Times are in your own zone.")), problem, none, list);
  const refresh = watch(
    "views/schedules",
    () => ({}),
    signal,
    problem,
    (page) => {
      if (!page) return;
      none.hidden = page.schedules.length > 0;
      const isOverdue = (each) => each.next_times[0] < page.now - 5;
      show(page.schedules.map((each) => ({ ...each, isOverdue: isOverdue(each) })));
    },
  );
}

function scheduleCard(changed) {
  let schedule;
  const [title, body, problem] = [h("div.buttons"), h("div.body"), problemLine()];
  const toggle = h("button.small", { onclick: pauseOrResume, "data-acts": true });
  const run = h("button.small", { onclick: () => trigger(schedule, changed) }, "Trigger…");
  const head = h("header", null, title, h("div.buttons", null, toggle, run));
  const element = h("section.card.schedule", null, head, body, problem);

  async function pauseOrResume(event) {
    // The button has become its opposite by the second click of two.
    if (event.detail > 1) return;
    const { name, paused } = schedule;
    put(problem);
    try {
      await act(name, paused ? "resume" : "pause");
      announce(`${name} has been ${paused ? "resumed" : "paused"}.`);
    } catch (error) {
      put(problem, error.message);
    }
    changed();
  }

  function draw(given) {
    const { name, state, paused } = (schedule = given);
    element.ariaLabel = name;
    update(toggle, paused, () => (paused ? "Resume" : "Pause"));
    update(title, state, () => [h("h2", null, name), pill(state)]);
    update(body, schedule, () => details(schedule));
  }
  return { element, draw };
}

function details(schedule) {
  const { name, workflow, queue, last_run: last } = schedule;
  const [next, ...later] = schedule.next_times.map(moment);
  return [
    !schedule.served &&
      h("p.problem", null, `No live worker serves ${workflow} on the queue ${queue}.`),
    facts({
      Workflow: workflow,
      Cron: [h("code", null, schedule.cron), ` (${schedule.tz})`],
      Queue: queue !== "default" && queue,
      Overlap: schedule.overlap,
      "Last run": last && [linkTo(last.id), `, ${last.status}`],
      Runs: h("a", { href: link({ page: "search", prefix: `${name}@` }) }, "all"),
    }),
    facts({ [schedule.isOverdue ? "Overdue since" : "Next"]: next, Then: later.join(" · ") }),
  ];
}

function trigger({ name, workflow }, changed) {
  // Pressing again after a lost reply finds the run that the first press has started.
  const id = `${name}@${new Date().toISOString().slice(0, 19)}Z-${newId().slice(0, 8)}`;
  const body = note(`One extra run of ${workflow} starts now.`);
  openDialog(`Trigger ${name}?`, body, "Trigger", async () => {
    await act(name, "trigger", { run_id: JSON.stringify(id) });
    changed();
    return `${id} has been started.`;
  });
}
