// What is drawn over the bars for the chosen one: its outline, its stages before its start, and its arrows.

import { causeOf } from "./choice.js";
import { NO_EVENT, endOf, ownEvent, stagesOf, startOf } from "./model.js";
/** @import { Palette } from "./colours.js" */
/** @import { EventDetails } from "./data.js" */
/** @import { Bar, Run } from "./model.js" */
/** @import { View } from "./view.js" */

/** @typedef {{from: Bar, to: Bar, isCause: boolean, isPeer?: boolean}} Arrow */

/** On each side. */
const MOST_ARROWS = 40;

/** @param {EventDetails} details */
function awaited({ prerequisites = [], waits = [] }) {
  return [...prerequisites, ...waits.map(([, , who]) => who?.[1] ?? NO_EVENT)];
}

/**
 * The events that had to wait for one.
 * @param {Run} run
 * @param {number} event
 */
export function dependantsOf(run, event) {
  const found = [];
  for (let other = 0; other < run.events.length; other++) {
    const { prerequisites, waits } = run.events[other];
    if (prerequisites?.includes(event) || waits?.some((wait) => wait[2]?.[1] === event)) found.push(other);
  }
  return found;
}

/**
 * The other members of an exchange.
 * @param {Run} run
 * @param {number} event
 */
export function peersOf({ events }, event) {
  const meeting = events[event]?.meeting;
  return meeting === undefined ? [] : events.flatMap((own, other) => (own.meeting === meeting && other !== event ? [other] : []));
}

/**
 * @param {Bar | null} bar
 * @returns {Arrow[]}
 */
export function arrowsOf(bar) {
  if (!bar) return [];
  const [run, event, cause] = [bar.layer.row.run, ownEvent(bar.layer, bar.index), causeOf(bar)];
  const own = run.homes[event] ?? bar;
  const homes = (/** @type {number[]} */ events) => [...new Set(events)].flatMap((other) => run.homes[other] ?? []).slice(0, MOST_ARROWS);
  const [before, after] = event === NO_EVENT ? [[], []] : [awaited(run.events[event]), dependantsOf(run, event)].map(homes);
  const peers = homes(peersOf(run, event));
  return [
    ...before.filter((from) => from !== cause).map((from) => ({ from, to: own, isCause: false })),
    ...after.map((to) => ({ from: own, to, isCause: false })),
    ...peers.map((from) => ({ from, to: own, isCause: from === cause, isPeer: true })),
    ...(cause && !peers.includes(cause) ? [{ from: cause, to: own, isCause: true }] : []),
  ].filter(({ from }) => from.layer.row.lane.kind !== "host");
}

/**
 * Where an arrow leaves a bar or reaches it. What never ended has it in its middle.
 * @param {View} view
 * @param {Bar} bar
 * @param {"leaves" | "reaches"} way
 */
function anchor(view, bar, way) {
  const [{ run, top, height }, event] = [bar.layer.row, ownEvent(bar.layer, bar.index)];
  const stages = event === NO_EVENT ? [endOf(bar)] : stagesOf(run, event);
  const time = (way === "reaches" && stages.length === 4 ? stages[2] : null) ?? stages.at(-1);
  const x = view.xOf(time ?? (startOf(bar) + endOf(bar)) / 2);
  return { x: Math.max(-1e4, Math.min(x, 1e4)), y: view.yOf(top) + height / 2, reach: height / 2 - 2 };
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {View} view
 * @param {Arrow} arrow
 * @param {Palette["theme"]} theme
 */
function drawArrow(pen, view, { from, to, isCause, isPeer }, theme) {
  const [a, b] = [anchor(view, from, "leaves"), anchor(view, to, isPeer ? "leaves" : "reaches")];
  if (isPeer) {
    // The members of an exchange end together, so a plain line joins them there.
    Object.assign(pen, { strokeStyle: theme.chosen, lineWidth: isCause ? 2 : 1 });
    return pen.stroke(new Path2D(`M${a.x - 6} ${a.y}H${a.x}L${b.x} ${b.y}`));
  }
  const way = b.y < a.y ? -1 : 1;
  const tip = b.y - way * b.reach;
  const line = a.y === b.y ? `C${a.x - 14} ${tip - 16} ${b.x} ${tip - 16} ${b.x} ${tip - 4}` : `H${b.x}V${tip - 4 * way}`;
  const colour = isCause ? theme.chosen : theme.ink;
  Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth: isCause ? 2 : 1 });
  pen.stroke(new Path2D(`M${a.x} ${a.y}${line}`));
  pen.fill(new Path2D(`M${b.x} ${tip}l-4 ${-7 * way}h8zM${a.x - 2.5} ${a.y}a2.5 2.5 0 1 0 0 -0.01z`));
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {View} view
 * @param {Arrow[]} arrows
 * @param {Palette} palette
 */
export function drawChoice(pen, view, arrows, { theme }) {
  if (!view.chosen) return;
  const [run, event] = [view.chosen.layer.row.run, ownEvent(view.chosen.layer, view.chosen.index)];
  const xOf = (/** @type {number} */ time) => Math.max(0, Math.min(view.xOf(time), view.box.width + 4));
  const home = run.homes[event];
  Object.assign(pen, { strokeStyle: theme.chosen, fillStyle: theme.chosen, lineWidth: 2 });
  for (const bar of home ? [view.chosen, home] : [view.chosen]) {
    const { top, height } = bar.layer.row;
    pen.strokeRect(xOf(startOf(bar)) - 1, view.yOf(top) + 1, xOf(endOf(bar)) - xOf(startOf(bar)) + 1, height - 2);
  }
  if (home) {
    const xs = stagesOf(run, event).flatMap((time) => (time === null ? [] : [xOf(time)]));
    const y = view.yOf(home.layer.row.top + home.layer.row.height);
    pen.fillRect(xs[0], y - 1, xOf(endOf(home)) - xs[0], 1);
    for (const x of xs) pen.fillRect(x - 1, y - 4, 2, 7);
  }
  for (const arrow of arrows) drawArrow(pen, view, arrow, theme);
}
