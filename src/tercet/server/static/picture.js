// A graph's picture, as SVG. The server has worked out what happened to each node and edge.

import { svg } from "./dom.js";

const [LINE, COLUMN_GAP, ROW_GAP, PADDING, LOOP] = [17, 46, 22, 18, 26];
/** The widths of a letter in a node's name, and in smaller text. */
const [LETTER, SMALL_LETTER] = [7.2, 6.4];
const TERMINALS = new Map([
  ["__start__", "start"],
  ["__end__", "end"],
]);

const shortened = (text) => (text.length > 26 ? `${text.slice(0, 25)}…` : text);
const nameOf = (node) => TERMINALS.get(node.name) ?? node.name;

/** The first of a node's counts is the state that matters most. A terminal shows only trouble. */
function stateOf(node) {
  const state = node.counts[0]?.[0];
  return TERMINALS.has(node.name) && state === "finished" ? undefined : state;
}

/** The lines under a node's name: its state, or how many of its runs are in each. */
function linesOf(node) {
  if (!stateOf(node)) return [];
  const isSingle = node.counts.length === 1 && node.counts[0][1] === 1;
  return node.counts.map(([state, n]) => (isSingle ? state : `${n.toLocaleString("en")} ${state}`));
}

const captionOf = ({ label, taken }) =>
  [label && shortened(label), taken > 1 && `×${taken}`].filter(Boolean).join(" ");

function measure(node) {
  const inner = node.inside && arrange(node.inside);
  const lines = inner ? [linesOf(node).join(", ")].filter(Boolean) : linesOf(node);
  const widths = lines.map((line) => SMALL_LETTER * line.length);
  const width = 28 + Math.max(LETTER * shortened(nameOf(node)).length, ...widths);
  return {
    ...node,
    inner,
    lines,
    width: Math.max(width, inner?.width ?? 0),
    height: LINE * (lines.length + (inner ? 1.5 : 2)) + 2 * (inner?.half ?? 0),
  };
}

/** Give each node a column, and mark the links that lead `back` to an earlier one. */
function rank(nodes) {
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
  for (const node of nodes) if (!entered.has(node)) visit(node);
  for (const node of [...finished].reverse()) {
    for (const { to, back } of node.out)
      if (!back) to.column = Math.max(to.column, node.column + 1);
  }
  const last = nodes.at(-1);
  for (const node of nodes.slice(0, -1)) last.column = Math.max(last.column, node.column + 1);
}

/** Columns from left to right, about y = 0. An edge that skips columns has a waypoint in each. */
function arrange(graph) {
  const nodes = graph.nodes.map((node, index) => ({
    ...measure(node),
    column: Math.min(index, 1),
    out: [],
    before: [],
  }));
  const named = new Map(nodes.map((node) => [node.name, node]));
  const links = graph.edges.map((edge) => ({
    ...edge,
    from: named.get(edge.source),
    to: named.get(edge.target),
  }));
  for (const link of links) link.from.out.push(link);
  rank(nodes);

  const columns = [];
  for (const node of nodes) (columns[node.column] ??= []).push(node);
  for (const link of links.filter((each) => !each.back)) {
    link.points = [link.from];
    for (let column = link.from.column + 1; column < link.to.column; column++) {
      link.points.push({ width: 0, height: 6, before: [] });
      (columns[column] ??= []).push(link.points.at(-1));
    }
    link.points.push(link.to);
    link.points.slice(1).forEach((point, index) => point.before.push(link.points[index]));
  }
  let [x, gap, reach] = [PADDING, 0, 0];
  for (const column of columns.filter(Boolean)) {
    const pull = ({ before }) =>
      before.reduce((sum, each) => sum + each.y, 0) / (before.length || 1);
    const width = Math.max(...column.map((each) => each.width));
    const height = column.reduce((sum, each) => sum + each.height + ROW_GAP, -ROW_GAP);
    let y = -height / 2;
    for (const each of column.sort((a, b) => pull(a) - pull(b))) {
      Object.assign(each, { x: x + width / 2, y: y + each.height / 2, span: width });
      y += each.height + ROW_GAP;
    }
    const leaving = column.flatMap((each) => each.out ?? []).filter((link) => !link.back);
    gap = COLUMN_GAP + SMALL_LETTER * Math.max(0, ...leaving.map((link) => captionOf(link).length));
    x += width + gap;
    reach = Math.max(reach, height / 2);
  }
  const half = reach + PADDING + (links.some((link) => link.back) ? LOOP : 0);
  return { nodes, links, width: x - gap + PADDING, reach, half };
}

/** A link's path, and where its caption goes. */
function forward({ points }) {
  // It bends only between columns, where no node is in its way.
  const bends = points.slice(1).map((to, index) => {
    const from = points[index];
    const [start, stop] = [from.x + from.span / 2, to.x - to.span / 2 - 6];
    const x = (start + stop) / 2;
    return {
      d: `H${start} C${x},${from.y} ${x},${to.y} ${stop},${to.y}`,
      x,
      y: (from.y + to.y) / 2,
    };
  });
  const [first, last] = [points[0], points.at(-1)];
  const middle = bends.map((bend) => bend.d).join(" ");
  const d = `M${first.x + first.width / 2},${first.y} ${middle} H${last.x - last.width / 2 - 2}`;
  return { ...bends[0], d };
}

function backward({ from, to }, reach) {
  const side = from.y < 0 ? -1 : 1;
  const [first, last] = [from, to].map((node) => node.y + (side * node.height) / 2);
  const bend = from === to ? first + side * LOOP : side * (reach + LOOP + 12);
  const [start, stop] = [from.x + 10, to.x - 10];
  const d = `M${start},${first} C${start},${bend} ${stop},${bend} ${stop},${last + 2 * side}`;
  return { d, x: (start + stop) / 2, y: (first + last + 6 * bend) / 8 };
}

function edge(link, reach) {
  const { d, x, y } = link.back ? backward(link, reach) : forward(link);
  const route = `${nameOf(link.from)} to ${nameOf(link.to)}${link.label ? ` (${link.label})` : ""}`;
  const times = link.taken > 1 ? `taken ${link.taken} times` : link.taken ? "taken" : "not taken";
  const kinds = ["edge", link.conditional && "conditional", link.taken && "taken"].filter(Boolean);
  return svg(
    "g",
    { class: kinds.join(" "), role: "img", "aria-label": `${route}: ${times}` },
    svg("path", { d, "marker-end": "url(#arrow)" }),
    captionOf(link) && svg("text", { x, y }, captionOf(link)),
  );
}

function box(node) {
  const { x, y, width, height, inner, lines } = node;
  const [left, top] = [x - width / 2, y - height / 2];
  const isTerminal = TERMINALS.has(node.name);
  const state = stateOf(node) ?? (isTerminal ? null : "not run");
  const unknown = node.has_other_routes && "may have routes that are not drawn";
  return svg(
    "g",
    {
      class: ["node", isTerminal && "terminal", inner && "subgraph"].filter(Boolean).join(" "),
      role: inner ? "group" : "img",
      "aria-label": state ? `${nameOf(node)}: ${state}` : nameOf(node),
      "data-state": stateOf(node),
    },
    svg(
      "title",
      null,
      [nameOf(node), ...lines, ...node.remarks, unknown].filter(Boolean).join(", "),
    ),
    svg("rect", { x: left, y: top, width, height, rx: isTerminal ? LINE : 8 }),
    svg("text", { x, y: top + LINE }, shortened(nameOf(node))),
    lines.map((line, at) => svg("text", { class: "counts", x, y: top + LINE * (at + 2) }, line)),
    unknown &&
      svg(
        "g",
        { class: "unknown", transform: `translate(${left + width - 2} ${top + 2})` },
        svg("circle", { r: 8 }),
        svg("text", null, "?"),
      ),
    inner &&
      svg(
        "g",
        { transform: `translate(${x - inner.width / 2} ${top + height - inner.half})` },
        contents(inner),
      ),
  );
}

const contents = ({ nodes, links, reach }) => [
  links.map((link) => edge(link, reach)),
  nodes.map(box),
];

export function picture(graph) {
  const arranged = arrange(graph);
  const { width, half } = arranged;
  const tip = {
    id: "arrow",
    viewBox: "0 0 8 8",
    refX: 7,
    refY: 4,
    markerUnits: "userSpaceOnUse",
    markerWidth: 8,
    markerHeight: 8,
    orient: "auto",
  };
  const frame = { viewBox: `0 ${-half} ${width} ${2 * half}`, width, height: 2 * half };
  const arrow = svg("marker", tip, svg("path", { d: "M0,0 8,4 0,8z" }));
  const element = svg("svg", frame, arrow, contents(arranged));
  // It shrinks to fit for as long as it can be read, and then scrolls.
  element.style.minWidth = `${0.75 * width}px`;
  return element;
}
