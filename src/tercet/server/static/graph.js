// A graph's picture, with its active nodes, and its state at any checkpoint.

import { get, isRefusal, repeat } from "./api.js";
import { card, h, put, svg, update, value } from "./dom.js";

const [HEIGHT, COLUMN_GAP, ROW_GAP, PADDING] = [34, 40, 20, 22];
const NAMES = new Map([
  ["__start__", "start"],
  ["__end__", "end"],
]);

const label = (name) => NAMES.get(name) ?? (name.length > 26 ? `${name.slice(0, 25)}…` : name);

/** Columns from left to right. An edge that skips columns has a waypoint in each. */
function arrange(names, edges) {
  const nodes = new Map(names.map((name) => [name, { name, column: 0, out: [], before: [] }]));
  const links = edges.map((edge) => ({
    ...edge,
    from: nodes.get(edge.source),
    to: nodes.get(edge.target),
  }));
  for (const link of links) link.from.out.push(link);
  const finished = new Set();
  const entered = new Set();
  function visit(node) {
    entered.add(node);
    for (const link of node.out) {
      if (!entered.has(link.to)) visit(link.to);
      else link.back = !finished.has(link.to);
    }
    finished.add(node);
  }
  for (const node of nodes.values()) if (!entered.has(node)) visit(node);
  for (const node of [...finished].reverse()) {
    for (const { to, back } of node.out)
      if (!back) to.column = Math.max(to.column, node.column + 1);
  }
  const last = nodes.get("__end__");
  for (const node of nodes.values())
    if (last && node !== last) last.column = Math.max(last.column, node.column + 1);

  const columns = [];
  for (const node of nodes.values()) {
    Object.assign(node, { width: 28 + 7.2 * label(node.name).length, height: HEIGHT });
    (columns[node.column] ??= []).push(node);
  }
  for (const link of links.filter((each) => !each.back)) {
    link.points = [link.from];
    for (let column = link.from.column + 1; column < link.to.column; column++) {
      link.points.push({ width: 0, height: 6, before: [] });
      (columns[column] ??= []).push(link.points.at(-1));
    }
    link.points.push(link.to);
    link.points.slice(1).forEach((point, index) => point.before.push(link.points[index]));
  }
  let x = PADDING;
  let reach = 0;
  for (const column of columns.filter(Boolean)) {
    const pull = ({ before }) =>
      before.reduce((sum, each) => sum + each.y, 0) / (before.length || 1);
    const width = Math.max(...column.map((each) => each.width));
    const height = column.reduce((sum, each) => sum + each.height + ROW_GAP, -ROW_GAP);
    let y = -height / 2;
    for (const each of column.sort((a, b) => pull(a) - pull(b))) {
      Object.assign(each, { x: x + width / 2, y: y + each.height / 2, width: each.width || width });
      y += each.height + ROW_GAP;
    }
    x += width + COLUMN_GAP;
    reach = Math.max(reach, height / 2);
  }
  return { nodes: [...nodes.values()], links, width: x - COLUMN_GAP + PADDING, reach };
}

function forward({ points }) {
  const parts = points.slice(1).map((to, index) => {
    const from = points[index];
    const [start, stop] = [from.x + from.width / 2, to.x - to.width / 2 - (to.name ? 2 : 0)];
    const middle = (start + stop) / 2;
    return `${index ? "L" : "M"}${start},${from.y} C${middle},${from.y} ${middle},${to.y} ${stop},${to.y}`;
  });
  return parts.join(" ");
}

function backward({ from, to }, reach) {
  const side = from.y < 0 ? -1 : 1;
  const bend = side * (from === to ? Math.abs(from.y) + HEIGHT + 10 : reach + 34);
  const [start, stop] = [from.x + 8, to.x - 8];
  return `M${start},${from.y + (side * HEIGHT) / 2} C${start},${bend} ${stop},${bend} ${stop},${to.y + side * (HEIGHT / 2 + 2)}`;
}

function picture(graph, stateOf) {
  const { nodes, links, width, reach } = arrange(
    graph.nodes.map(([name]) => name),
    graph.edges,
  );
  const remarks = new Map(graph.nodes);
  const half = reach + PADDING + (links.some((link) => link.back) ? 14 : 0);
  const tip = {
    id: "arrow",
    viewBox: "0 0 8 8",
    refX: 7,
    refY: 4,
    markerWidth: 6,
    markerHeight: 6,
    orient: "auto",
  };
  const edge = (link) =>
    svg(
      "path",
      {
        class: link.conditional ? "edge conditional" : "edge",
        d: link.back ? backward(link, reach) : forward(link),
        "marker-end": "url(#arrow)",
      },
      link.data && svg("title", null, link.data),
    );
  const box = ({ name, x, y, width: size }) =>
    svg(
      "g",
      {
        class: NAMES.has(name) ? "node terminal" : "node",
        "data-state": stateOf(name),
        "data-node": name,
      },
      svg("title", null, [name, ...remarks.get(name)].join(", ")),
      svg("rect", {
        x: x - size / 2,
        y: y - HEIGHT / 2,
        width: size,
        height: HEIGHT,
        rx: NAMES.has(name) ? 17 : 8,
      }),
      svg("text", { x, y }, label(name)),
    );
  const frame = { viewBox: `0 ${-half} ${width} ${2 * half}`, width, height: 2 * half };
  const arrow = svg("marker", tip, svg("path", { d: "M0,0 8,4 0,8z" }));
  const element = svg("svg", frame, arrow, links.map(edge), nodes.map(box));
  // It shrinks to fit for as long as it can be read, and then scrolls.
  element.style.minWidth = `${0.7 * width}px`;
  return element;
}

/** The entries at which the graph's state may have changed: its start, and each node's end. */
function checkpointsOf(steps) {
  const own = steps.filter((step) => !step.void && step.parent === undefined);
  const ends = own
    .filter((step) => ["completed", "failed"].includes(step.state))
    .map((step) => step.end_seq);
  return [...new Set([...own.slice(0, 1).map((step) => step.seq), ...ends])].sort((a, b) => a - b);
}

export function graphPanel(run, signal, fork) {
  let model = null;
  let wanted = false;
  let checkpoints = [];
  // The entry that is shown, or null to follow the run.
  let at = null;

  const drawing = h("div.drawing");
  const state = h("div.state");
  const caption = h("small");
  // Its last place is the present.
  const slider = h("input", { type: "range", min: 0, "aria-label": "Checkpoint" });
  slider.addEventListener("input", () => {
    at = checkpoints[slider.valueAsNumber] ?? null;
    refresh(model);
  });
  const forking = h("button.small", { onclick: () => fork(at ?? undefined) }, "Fork here…");
  const tools = h("div.buttons", null, caption, slider, forking);
  const element = card("graph", "Graph", tools, h("div.split", null, drawing, state));
  element.hidden = true;

  function draw(graph) {
    const done = (step) =>
      step.kind === "task" && step.parent === undefined && step.state === "completed";
    const finished = model.steps.filter(
      (step) => done(step) && !step.void && step.end_seq <= (at ?? Infinity),
    );
    const states = new Map(finished.map((step) => [step.name, "completed"]));
    const isOver = at === null && model.run.status === "cancelled";
    for (const [name, how] of graph.active) states.set(name, isOver ? "cancelled" : how);
    update(drawing, [graph.nodes, graph.edges, [...states]], () =>
      picture(graph, (name) => states.get(name)),
    );
    update(state, graph.state, () => [h("h3", null, "State"), value(graph.state)]);
    const number = checkpoints.indexOf(at) + 1;
    put(
      caption,
      at === null ? "now" : `checkpoint ${number} of ${checkpoints.length}, at entry ${at}`,
    );
  }

  const hurry = repeat(signal, async () => {
    if (!wanted) return 1000;
    wanted = false;
    const asked = at;
    try {
      const graph = await get("inspector/-/graph", { run, at }, signal);
      if (asked === at) draw(graph);
    } catch (error) {
      if (isRefusal(error)) update(state, error.message, () => h("p.problem", null, error.message));
      else wanted = true;
    }
    element.hidden = false;
    return 1000;
  });

  function refresh(current) {
    [model, wanted] = [current, true];
    checkpoints = checkpointsOf(model.steps);
    slider.max = checkpoints.length;
    if (at === null) slider.value = checkpoints.length;
    hurry();
  }

  return { element, refresh };
}
