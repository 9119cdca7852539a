// The timeline. It paints only the rows in view, on a canvas, so its cost is not the run's size.

import { card, count, duration, h, put } from "./dom.js";
import { attempts, laneRows, timeAxis, timeTaken } from "./layout.js";
import { hasFailed, LISTENERS, stepLabel, stepState } from "./steps.js";

const [ROW, HEAD, GUTTER, MARGIN, MOST_ROWS] = [26, 26, 84, 14, 12];
const TICKS = [1e-4, 1e-3, 0.01, 0.1].flatMap((unit) => [unit, 2 * unit, 5 * unit]);
TICKS.push(
  1,
  2,
  5,
  10,
  30,
  60,
  120,
  300,
  600,
  1800,
  3600,
  7200,
  21600,
  43200,
  86400,
  604800,
  2592000,
);

export function timelinePanel(model, signal, select) {
  let rows = [];
  let axis = null;
  let end = 0;
  // The part of the axis that is in view.
  let [left, span] = [0, 1];
  let drag = null;
  let queued = false;

  const canvas = h("canvas", { role: "img", tabindex: 0, onkeydown });
  const spacer = h("div", null, canvas);
  const scroller = h("div.scroller", { onscroll: paintSoon }, spacer);
  const tip = h("div.tip", { hidden: true });
  const folding = h("input", { type: "checkbox", checked: true, onchange: refresh });
  const tool = (text, label, factor) =>
    h("button.small", { "aria-label": label, onclick: () => zoom(factor, focus()) }, text);
  const tools = h(
    "div.buttons",
    null,
    h("label.toggle", null, folding, "Fold idle time"),
    tool("−", "Zoom out", 2),
    tool("+", "Zoom in", 0.5),
    tool("Fit", "Fit", Infinity),
  );
  const element = card("timeline", "Timeline", tools, scroller, tip);

  const plotWidth = () => scroller.clientWidth - GUTTER - MARGIN;
  const xAt = (place, width) => GUTTER + ((place - left) / span) * width;
  const pan = (to) => (left = Math.max(0, Math.min(1 - span, to)));
  const chosen = () => model.steps[model.selected];

  /** Where in the view, from 0 to 1, the selected step is. */
  function focus() {
    const share = chosen() ? (axis.place(chosen().started) - left) / span : -1;
    return share >= 0 && share <= 1 ? share : 0.5;
  }

  function zoom(factor, share) {
    const fixed = left + share * span;
    span = Math.max(1e-7, Math.min(1, span * factor));
    pan(fixed - share * span);
    paintSoon();
  }

  function onkeydown(event) {
    const by = { ArrowLeft: -0.2, ArrowRight: 0.2 }[event.key];
    const factor = { "+": 0.5, "-": 2 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(by || factor)) return;
    event.preventDefault();
    pan(left + span * (by ?? 0));
    zoom(factor ?? 1, focus());
  }

  function refresh() {
    const { run, now } = model;
    const steps = model.steps.filter(
      (step) => !(LISTENERS.has(step.name) && step.state !== "completed"),
    );
    const start = Math.min(run.created, steps[0]?.started ?? Infinity);
    end = steps.reduce(
      (last, step) => Math.max(last, step.ended ?? step.started),
      run.ended ?? now,
    );
    axis = timeAxis(steps, start, end, folding.checked);
    rows = laneRows(steps, end);
    const lanes = rows.filter((row) => row.label).length;
    canvas.setAttribute("aria-label", `${count(steps.length, "step")} in ${count(lanes, "lane")}`);
    spacer.style.height = `${HEAD + Math.max(1, rows.length) * ROW + 6}px`;
    scroller.style.maxHeight = `${HEAD + MOST_ROWS * ROW + 6}px`;
    paintSoon();
  }

  function paintSoon() {
    if (!queued) requestAnimationFrame(paint);
    queued = true;
  }

  function paint() {
    queued = false;
    const [width, height] = [scroller.clientWidth, scroller.clientHeight];
    if (!axis || !width) return;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    const colours = {};
    const ink = (name, alpha = 1) => {
      pen.fillStyle = pen.strokeStyle = colours[name] ??= style.getPropertyValue(`--${name}`);
      pen.globalAlpha = alpha;
    };
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `500 11.5px ${style.fontFamily}`;
    pen.textBaseline = "middle";
    const plot = plotWidth();
    const surface = { pen, ink, width, height, plot, x: (time) => xAt(axis.place(time), plot) };
    const first = Math.floor(scroller.scrollTop / ROW);
    const visible = rows.slice(first, first + MOST_ROWS + 2);
    const top = (index) => HEAD + (first + index) * ROW - scroller.scrollTop;
    const within = (x, y, draw) => {
      pen.save();
      pen.beginPath();
      pen.rect(x, y, width, height);
      pen.clip();
      draw();
      pen.restore();
    };

    within(GUTTER - 4, 0, () => paintAxis(surface));
    within(0, HEAD, () =>
      visible.forEach(({ label, depth }, index) => {
        if (!label) return;
        ink("line", 0.6);
        pen.fillRect(0, top(index), width, 1);
        ink("quiet");
        const indent = 16 + 6 * Math.min(depth, 3);
        pen.fillText(fitted(pen, label, GUTTER - indent - 8), indent, top(index) + ROW / 2 + 1);
      }),
    );
    within(GUTTER - 4, HEAD, () =>
      visible.forEach((row, index) => paintRow(surface, row, top(index))),
    );
  }

  function paintAxis({ pen, ink, width, height, plot, x }) {
    const origin = axis.pieces[0].time;
    let free = 0;
    const write = (text, at) => {
      const size = pen.measureText(text).width;
      if (at < free || at + size > width) return;
      ink("quiet");
      pen.fillText(text, at, HEAD / 2);
      free = at + size + 10;
    };
    for (const piece of axis.pieces) {
      const [from, to] = [xAt(piece.place, plot), xAt(piece.place + piece.width, plot)];
      if (to < GUTTER || from > width) continue;
      if (piece.folded) {
        ink("quiet", 0.08);
        pen.fillRect(from, 0, to - from, height);
        const text = `⋯ ${duration(piece.length)} ⋯`;
        const room = to - from - pen.measureText(text).width;
        if (room > 0) write(text, from + room / 2);
      } else if (to - from > 40) {
        const perPixel = piece.length / (to - from);
        const step = TICKS.find((each) => each / perPixel > 90) ?? perPixel * 120;
        const earliest = piece.time + Math.max(0, GUTTER - from) * perPixel - origin;
        const places = Math.max(0, -Math.floor(Math.log10(step)));
        for (
          let n = Math.ceil(earliest / step);
          n * step <= piece.time + piece.length - origin;
          n++
        ) {
          const at = x(origin + n * step);
          if (at > Math.min(width, to - 40)) break;
          ink("line", 0.6);
          pen.fillRect(at, HEAD - 6, 1, height);
          const precise = step < 60 && n * step >= 1;
          write(precise ? `${(n * step).toFixed(places)} s` : n ? duration(n * step) : "0", at);
        }
      }
    }
    ink("accent");
    for (const mark of model.marks) {
      pen.beginPath();
      pen.arc(x(mark.at), HEAD - 3, 2.5, 0, 7);
      pen.fill();
    }
  }

  function paintRow({ pen, ink, width, x }, row, top) {
    const bar = (from, to, grow = 0) => {
      pen.beginPath();
      const [start, stop] = [Math.max(from, -9), Math.min(Math.max(to - 1, from + 3), width + 9)];
      pen.roundRect(start - grow, top + 4.5 - grow, stop - start + 2 * grow, ROW - 8 + 2 * grow, 4);
    };
    // Of the steps that share a pixel, only the first is painted, and any that is out of the ordinary.
    let painted = -Infinity;
    let written = -Infinity;
    row.steps.forEach((step, index) => {
      const [from, to] = [x(step.started), x(step.ended ?? end)];
      const isPlain = step.state === "completed" && !step.failures && step !== chosen();
      if (to < GUTTER - 4 || from > width || (isPlain && to < painted)) return;
      painted = Math.max(to, from + 3);
      const state = stepState(step, model.now);
      const strength = step.void ? 0.35 : 1;
      if (step.failures) {
        ink("failed", 0.08 * strength);
        bar(from, to);
        pen.fill();
      }
      for (const attempt of attempts(step, end)) {
        const [start, stop] = [x(attempt.from), x(attempt.to)];
        const isWait = ["wait", "ask"].includes(step.kind) && attempt.state === "completed";
        const colour = isWait ? "waiting" : attempt.state;
        bar(start, stop);
        ink(colour, (stop - start < 8 ? 0.9 : 0.2) * strength);
        pen.fill();
        ink(colour, 0.65 * strength);
        if (stop - start >= 8) pen.stroke();
      }
      if (step === chosen()) {
        ink("text");
        bar(from, to, 1.5);
        pen.stroke();
      }
      // The label goes in the bar, or else beside it where there is room.
      const next = row.steps[index + 1] ? x(row.steps[index + 1].started) : width;
      const inner = Math.max(from, GUTTER);
      const places = [
        [inner + 7, Math.min(to, width) - inner - 12, false],
        [painted + 6, next - painted - 10, false],
        [from - 6, from - Math.max(written, GUTTER) - 12, true],
      ];
      const [at, room, before] =
        places.find(([, size]) => size > 110) ?? places.sort((a, b) => b[1] - a[1])[0];
      written = painted;
      if (room < 28) return;
      const text = fitted(pen, stepLabel(step, true), Math.min(room, 420));
      const size = pen.measureText(text).width;
      ink(state === "cancelled" ? "quiet" : "text", step.void ? 0.5 : 1);
      pen.fillText(text, before ? at - size : at, top + ROW / 2 + 1);
      if (!before) written = Math.max(painted, at + size);
    });
    // A failure that is too short to see goes on top, or its neighbours would cover it.
    for (const step of row.steps.filter(hasFailed)) {
      for (const { from, to, state } of attempts(step, end)) {
        if (state !== "failed" || x(to) - x(from) >= 8) continue;
        ink("failed", step.void ? 0.35 : 1);
        bar(x(from), x(to), 1.5);
        pen.fill();
      }
    }
  }

  /** The step or the mark under the pointer. */
  function under({ offsetX, offsetY }) {
    const plot = plotWidth();
    const x = (time) => xAt(axis.place(time), plot);
    if (offsetY < HEAD)
      return { mark: model.marks.find((mark) => Math.abs(x(mark.at) - offsetX) < 6) };
    const row =
      offsetX >= GUTTER - 4 && rows[Math.floor((offsetY - HEAD + scroller.scrollTop) / ROW)];
    const distance = (step) =>
      Math.max(x(step.started) - offsetX, offsetX - x(step.ended ?? end), 0);
    const onTop = row && row.steps.find((step) => hasFailed(step) && distance(step) < 4);
    const nearest =
      row && (onTop ?? row.steps.reduce((a, b) => (distance(b) < distance(a) ? b : a)));
    return { step: nearest && distance(nearest) < 8 ? nearest : null };
  }

  canvas.addEventListener("pointerdown", (event) => {
    drag = { x: event.clientX, left, moved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (drag && (drag.moved ||= Math.abs(event.clientX - drag.x) > 3)) {
      pan(drag.left - ((event.clientX - drag.x) / plotWidth()) * span);
      paintSoon();
    }
    const { step, mark } = drag || !axis ? {} : under(event);
    tip.hidden = !step && !mark;
    canvas.style.cursor = step ? "pointer" : span < 1 ? "grab" : "";
    if (tip.hidden) return;
    const detail = step
      ? `${stepState(step, model.now)} · ${duration(timeTaken(step, end))}`
      : `entry ${mark.seq}`;
    put(tip, h("strong", null, step ? stepLabel(step, true) : mark.text), h("span", null, detail));
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 12)}px`;
    tip.style.top = `${event.clientY + 16}px`;
  });
  canvas.addEventListener("pointerup", (event) => {
    const { step } = drag && !drag.moved && axis ? under(event) : {};
    drag = null;
    if (step) select(step);
  });
  canvas.addEventListener("pointercancel", () => (drag = null));
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));
  canvas.addEventListener("wheel", (event) => {
    if (event.ctrlKey || event.metaKey) {
      zoom(Math.exp(event.deltaY / 200), Math.max(0, event.offsetX - GUTTER) / plotWidth());
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      pan(left + (event.deltaX / plotWidth()) * span);
      paintSoon();
    } else {
      return;
    }
    event.preventDefault();
  });
  const resizing = new ResizeObserver(paintSoon);
  resizing.observe(scroller);
  signal.addEventListener("abort", () => resizing.disconnect());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", paintSoon, { signal });

  /** Bring the selected step into view. */
  function reveal() {
    const step = chosen();
    paintSoon();
    if (!step) return;
    const top = rows.findIndex((row) => row.steps.includes(step)) * ROW;
    if (top < scroller.scrollTop || top > scroller.scrollTop + (MOST_ROWS - 1) * ROW) {
      scroller.scrollTop = top - 3 * ROW;
    }
    const [from, to] = [axis.place(step.started), axis.place(step.ended ?? end)];
    if (to < left || from > left + span) pan(from - span / 3);
  }

  return { element, refresh, reveal };
}

function fitted(pen, text, room) {
  const size = pen.measureText(text).width;
  if (size <= room) return text;
  const letters = [...text];
  letters.length = Math.ceil((letters.length * room) / size);
  while (letters.length > 1 && pen.measureText(`${letters.join("")}…`).width > room) letters.pop();
  return `${letters.join("")}…`;
}
