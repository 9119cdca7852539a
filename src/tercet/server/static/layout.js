// Where things go on the timeline: a row for each step, and a place for each time.

const isWork = (step) => step.kind === "task" || step.kind === "workflow";

/** The index of the last item that is not above `value`, or 0. */
function locate(items, value, key) {
  let [low, high] = [0, items.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (items[middle][key] <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** The spans in which a step was being worked on, which leave out the delays between attempts. */
export function attempts(step, now) {
  const spans = [];
  let from = step.started;
  for (const { ended, retry_at } of step.failures ?? []) {
    spans.push({ from, to: ended, state: "failed" });
    from = retry_at;
  }
  const to = step.ended ?? now;
  const state = step.idle ?? (step.state === "retrying" ? "running" : step.state);
  return from <= to || !spans.length ? [...spans, { from, to: Math.max(from, to), state }] : spans;
}

/** How long a step's attempts took together. */
export const timeTaken = (step, now) =>
  attempts(step, now).reduce((sum, { from, to }) => sum + to - from, 0);

/**
 * Time runs evenly, except that long stretches with no work are folded. Otherwise a day's wait for
 * an approval would leave no room for anything else.
 */
export function timeAxis(steps, start, end, folding) {
  // A step is at work during its attempts, except while a call that it has made is open.
  const changes = [[end, -1, 0]];
  const note = (from, to, number, by) => changes.push([from, number, by], [to, number, -by]);
  for (const step of steps) {
    if (isWork(step))
      for (const { from, to } of attempts(step, end)) note(from, to, step.number, 1);
    if (step.parent !== undefined) note(step.started, step.ended ?? end, step.parent, -1);
  }
  changes.sort((a, b) => a[0] - b[0]);

  const quiet = [];
  const levels = new Map();
  let [last, working, busy] = [start, 0, 0];
  for (const [time, number, change] of changes) {
    if (time > last) {
      if (working > 0) busy += time - last;
      else quiet.push([last, time]);
      last = time;
    }
    const level = levels.get(number) ?? 0;
    levels.set(number, level + change);
    working += (level + change > 0) - (level > 0);
  }
  const least = Math.max(1, busy / 3);
  const folds = folding && steps.length ? quiet.filter(([from, to]) => to - from > least) : [];
  const kept = end - start - folds.reduce((sum, [from, to]) => sum + to - from, 0);
  const size = Math.max(kept, 1e-3) * Math.min(0.22, 0.7 / folds.length);

  const pieces = [];
  let [time, place] = [start, 0];
  const extend = (to, width, folded) => {
    pieces.push({ time, place, length: to - time, width, folded });
    [time, place] = [to, place + width];
  };
  for (const [from, to] of folds) {
    if (from > time) extend(from, from - time, false);
    extend(to, size, true);
  }
  if (end > time || !pieces.length) extend(end, end - time, false);
  const width = Math.max(place, 1e-6);
  for (const piece of pieces)
    Object.assign(piece, { place: piece.place / width, width: piece.width / width });

  return {
    pieces,
    /** From 0 to 1. */
    place(when) {
      const piece = pieces[locate(pieces, when, "time")];
      return piece.place + (piece.length && (piece.width * (when - piece.time)) / piece.length);
    },
  };
}

function byPath(a, b) {
  const index = a.path.findIndex((part, at) => part !== b.path[at]);
  if (index < 0 || index >= b.path.length) return a.path.length - b.path.length;
  return a.path[index] - b.path[index];
}

/** A lane for each branch, with what its tasks call under it. Steps that overlap get a row each. */
export function laneRows(steps, now) {
  const lanes = new Map();
  const laneOf = [];
  for (const step of steps) {
    const above = laneOf[step.parent];
    const branch = step.branch ?? "";
    const key = `${above?.key ?? ""}/${branch}`;
    if (!lanes.has(key)) {
      const own = branch ? branch.split(".").map(Number) : [];
      const label = above ? `↳ ${branch || "calls"}` : own.length > 1 ? branch : "main";
      const path = above ? [...above.path, -1, ...own] : own;
      lanes.set(key, { key, label, path, depth: above ? above.depth + 1 : 0, rows: [] });
    }
    const { rows } = (laneOf[step.number] = lanes.get(key));
    let row = rows.at(-1);
    if (!(row?.until <= step.started))
      row = rows.slice(0, 64).find((each) => each.until <= step.started);
    if (!row) rows.push((row = { steps: [] }));
    row.steps.push(step);
    row.until = step.ended ?? Math.max(now, step.started) + 1;
  }
  return [...lanes.values()]
    .sort(byPath)
    .flatMap(({ rows, label, depth }) =>
      rows.map((row, at) => ({ ...row, depth, label: at ? null : label })),
    );
}
