// A graph's picture and its state, at present or at any checkpoint of its thread.

import { fork } from "./actions.js";
import { address, amend, onAddress, runLink } from "./address.js";
import { get, isRefusal, repeat } from "./api.js";
import { card, dot, h, put, update, value } from "./dom.js";
import { picture } from "./picture.js";

const STATES = ["running", "waiting", "pending", "finished", "failed", "held", "cancelled"];

const idOf = (checkpoint) => checkpoint && `${checkpoint.run}:${checkpoint.step}`;

function legend() {
  const item = (sign, text) => h("li", null, Object.assign(sign, { ariaHidden: true }), text);
  return h(
    "ul.legend",
    { "aria-label": "Legend" },
    STATES.map((state) => item(dot(state), state)),
    item(h("span.line.taken"), "route taken"),
    item(h("span.line"), "not taken"),
    item(h("span.line.conditional"), "chosen by a router"),
    item(h("b", null, "?"), "may have other routes"),
  );
}

export function graphPanel(model, signal) {
  // The checkpoints of the thread's earlier turns, which do not change, and those of this run.
  let earlier = null;
  let own = [];
  let wanted = false;
  // The id of the checkpoint that is shown, if one is.
  let shown;

  const checkpoints = () => [...(earlier ?? []), ...own];
  const chosen = () => checkpoints().find((each) => idOf(each) === address().checkpoint);
  const drawing = h("div.drawing", { tabindex: 0, role: "group", "aria-label": "Nodes" });
  const state = h("div.state");
  const caption = h("small.caption");
  // Its last place is the present.
  const slider = h("input", { type: "range", min: 0, "aria-label": "Checkpoint" });
  slider.addEventListener("input", () =>
    amend({ checkpoint: idOf(checkpoints()[slider.valueAsNumber]) }),
  );
  function forkHere() {
    const at = chosen();
    fork(!at || at.run === model.run.id ? model.run : { id: at.run }, at?.seq);
  }
  const forking = h("button.small", { onclick: forkHere }, "Fork here…");
  const tools = h("div.buttons", null, caption, slider, forking);
  const problem = h("p.problem");
  const left = h("div.drawn", null, drawing, legend());
  const element = card("graph", "Graph", tools, problem, h("div.split", null, left, state));
  element.hidden = true;

  function drawSlider() {
    const [all, at] = [checkpoints(), chosen()];
    slider.max = all.length;
    slider.value = at ? all.indexOf(at) : all.length;
    const text = at ? `step ${at.step}, ${at.label}` : model.run.ended ? "at the end" : "now";
    slider.setAttribute("aria-valuetext", text);
    const turn = at && at.run !== model.run.id && at.run;
    update(caption, [text, turn], () => [
      text,
      turn && [", in ", h("a", { href: runLink(turn) }, "an earlier turn")],
    ]);
  }

  async function readEarlier() {
    earlier ??= (await get("inspector/-/checkpoints", { run: model.run.id }, signal)).checkpoints;
  }

  async function read() {
    const { id } = model.run;
    const { checkpoint } = address();
    const [, run = id, step] = /^(.+):(-?\d+)$/.exec(checkpoint) ?? [];
    const graph = await get("inspector/-/graph", { run, step }, signal).catch((error) => {
      // A retry has taken the checkpoint back, or the address is wrong.
      if (checkpoint && error.status < 500) amend({ checkpoint: null });
      throw error;
    });
    own = (run === id ? graph : await get("inspector/-/graph", { run: id }, signal)).checkpoints;
    if (run !== id) await readEarlier();
    if (checkpoint !== address().checkpoint) return;
    update(drawing, graph.picture, () => picture(graph.picture));
    update(state, graph.state, () => [h("h3", null, "State"), value(graph.state)]);
    element.hidden = false;
    drawSlider();
    await readEarlier();
    drawSlider();
    put(problem);
  }

  const hurry = repeat(signal, async () => {
    // A live run's nodes may change without it: a retry falls due, or a child run comes to wait.
    if (!wanted && !(model.run?.is_graph && !model.run.ended && !shown)) return 1000;
    [wanted, shown] = [false, address().checkpoint];
    const began = performance.now();
    try {
      await read();
    } catch (error) {
      if (!isRefusal(error)) throw error;
      put(problem, `This could not be brought up to date. ${error.message}`);
      [wanted, element.hidden] = [true, false];
    }
    return Math.max(2000, 20 * (performance.now() - began));
  });

  function refresh() {
    wanted = true;
    hurry();
  }

  onAddress(signal, () => {
    if (!model.run?.is_graph || shown === address().checkpoint) return;
    drawSlider();
    refresh();
  });
  return { element, refresh };
}
