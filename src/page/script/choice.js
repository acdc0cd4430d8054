// Choosing a bar, and moving from it to others.

import { NO_EVENT, endOf, firstFrom, nearestBar, ownEvent, startOf } from "./model.js";
import { AXIS_HEIGHT } from "./view.js";
/** @import { Bar, Run } from "./model.js" */
/** @import { View } from "./view.js" */

/**
 * @param {View} view
 * @param {Bar | null} bar
 * @param {Bar[]} trail
 */
export function choose(view, bar, trail = []) {
  Object.assign(view, { chosen: bar, trail });
  view.tell("choice");
}

/**
 * @param {View} view
 * @param {Bar} bar
 */
export function zoomTo(view, bar) {
  const margin = endOf(bar) - startOf(bar) || view.span / 16;
  view.show(startOf(bar) - margin, endOf(bar) + margin);
}

/**
 * Chooses a bar, and moves the view no more than it takes to see it.
 * @param {View} view
 * @param {Bar | null | undefined} bar
 * @param {Bar[]} trail
 */
export function goTo(view, bar, trail = []) {
  if (!bar) return;
  const [start, end, { top, height }] = [startOf(bar), endOf(bar), bar.layer.row];
  const [middle, length] = [(start + end) / 2, end - start];
  if (length > 0 && length < 3 * view.timePerPixel) view.show(middle - 10 * length, middle + 10 * length);
  else if (length > 20 * view.span) zoomTo(view, bar);
  else if (end <= view.from || start >= view.to) view.pan(Math.min(middle, start + view.span / 3) - view.from - view.span / 2);
  const least = top + height + AXIS_HEIGHT + 12 - view.box.height;
  view.scroller.scrollTop = Math.max(least, Math.min(view.scroller.scrollTop, top - 24));
  choose(view, bar, trail);
}

/**
 * @param {View} view
 * @param {Bar | undefined} bar
 */
export function follow(view, bar) {
  goTo(view, bar, view.chosen ? [...view.trail, view.chosen] : []);
}

/** @param {View} view */
export function retrace(view) {
  goTo(view, view.trail.at(-1), view.trail.slice(0, -1));
}

/**
 * What held a command back, or what ended a host's wait.
 * @param {Bar} bar
 */
export function causeOf({ layer, index }) {
  const [run, event] = [layer.row.run, ownEvent(layer, index)];
  return run.homes[event === NO_EVENT ? layer.events[index] : (run.events[event].cause?.[1] ?? NO_EVENT)];
}

/**
 * @param {Run} run
 * @param {string} name
 */
export function barNamed(run, name) {
  return run.homes[run.events.findIndex((event) => event.name === name)];
}

/**
 * The same command in another run, where that is sure. Generated names shift when steps come or go, so labels count
 * first: the n-th with a label, if both runs have as many.
 * @param {Run} run
 * @param {number} event
 * @param {Run} other
 */
export function twinOf(run, event, other) {
  const { name, label } = run.events[event];
  const labelled = (/** @type {Run} */ { events, texts }) =>
    events.flatMap((own, position) => (label !== undefined && texts[own.label ?? -1] === run.texts[label] ? [position] : []));
  const [ours, theirs] = [labelled(run), labelled(other)];
  if (theirs.length > 0) return ours.length === theirs.length ? other.homes[theirs[ours.indexOf(event)]] : undefined;
  const named = other.events.findIndex((own) => own.name === name && (label === undefined || own.label === undefined));
  return name.includes("@") && run.events.length !== other.events.length ? undefined : other.homes[named];
}

/**
 * To the next bar of the row, forwards or backwards.
 * @param {View} view
 * @param {1 | -1} way
 */
export function stepAlong(view, way) {
  if (!view.chosen) return stepAcross(view, 1);
  const { layer, index } = view.chosen;
  const order = (/** @type {Bar} */ a, /** @type {Bar} */ b) =>
    way * (startOf(a) - startOf(b) || layer.row.layers.indexOf(a.layer) - layer.row.layers.indexOf(b.layer) || a.index - b.index);
  const near = layer.row.layers.flatMap((other) => {
    const position = other === layer ? index : firstFrom(other.starts, layer.starts[index]);
    return [position - 1, position, position + 1].map((own) => ({ layer: other, index: own }));
  });
  goTo(view, near.filter((bar) => bar.index in bar.layer.starts && order(bar, { layer, index }) > 0).sort(order)[0]);
}

/**
 * To the nearest bar in the next row, downwards or upwards.
 * @param {View} view
 * @param {1 | -1} way
 */
export function stepAcross(view, way) {
  const { chosen, model } = view;
  const isInView = chosen && endOf(chosen) >= view.from && startOf(chosen) <= view.to;
  const [from, to] = isInView ? [Math.max(startOf(chosen), view.from), Math.min(endOf(chosen), view.to)] : [view.from, view.to];
  const rows = model.rows.filter((row) => row.layers.length > 0);
  const row = rows[chosen ? rows.indexOf(chosen.layer.row) + way : 0];
  if (row) goTo(view, nearestBar(row, (from + to) / 2, Infinity));
}

/**
 * The position of the chosen bar among the matches, or -1.
 * @param {View} view
 */
export function chosenMatch({ matches, chosen }) {
  return matches.findIndex(({ layer, index }) => layer === chosen?.layer && index === chosen.index);
}

/**
 * @param {View} view
 * @param {1 | -1} way
 */
export function stepMatch(view, way) {
  const known = chosenMatch(view);
  const firstInView = Math.max(0, view.matches.findIndex((bar) => endOf(bar) >= view.from));
  const position = known < 0 ? firstInView + Math.min(way, 0) : known + way;
  goTo(view, view.matches.at(position % view.matches.length));
}
