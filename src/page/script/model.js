// The lanes, unpacked into rows from the top down.

/** @import { Form, Lane, LayerData, PageData, RunData } from "./data.js" */

/**
 * @typedef {RunData & {position: number, homes: (Bar | undefined)[], top: number, bottom: number}} Run
 * @typedef {{run: Run, lane: Lane, name: string, top: number, height: number, isShaded: boolean, layers: Layer[]}} Row
 * @typedef {{layer: Layer, index: number}} Bar
 * @typedef {{text: string, top: number, isRun: boolean}} Heading
 * @typedef {{runs: Run[], rows: Row[], layers: Layer[], headings: Heading[], height: number}} Model
 *
 * @typedef {object} Layer Its bars are in order, and do not overlap.
 * @property {Row} row
 * @property {Form} form
 * @property {Float64Array} starts
 * @property {Float64Array} ends
 * @property {number[]} lengths Exact, even where the times are too large to be.
 * @property {Uint8Array} roles
 * @property {Uint32Array} tags
 * @property {Int32Array} events
 * @property {Uint8Array} looks Positions in the palette.
 * @property {Uint8Array | null} lit While anything is highlighted.
 */

export const NO_EVENT = -1;
const HEIGHTS = { heading: 22, row: 22, crowdedRow: 13, strip: 9 };

/**
 * @param {LayerData} data
 * @param {Row} row
 * @returns {Layer}
 */
function unpackLayer(data, row) {
  const count = data.gaps.length;
  const [starts, ends, events] = [new Float64Array(count), new Float64Array(count), new Int32Array(count)];
  // After a few hours, sums of numbers would drift.
  let [time, event] = [-BigInt(row.run.origin), 0];
  for (let index = 0; index < count; index++) {
    starts[index] = Number((time += BigInt(data.gaps[index])));
    ends[index] = Number((time += BigInt(data.lengths[index])));
    const step = data.events[index];
    events[index] = step === null ? NO_EVENT : (event += step);
  }
  const [roles, tags] = [Uint8Array.from(data.roles), Uint32Array.from(data.tags)];
  return { row, form: data.form, starts, ends, lengths: data.lengths, roles, tags, events, looks: roles, lit: null };
}

/**
 * An event is at home where it runs in its queue; or else in its last wait there; or else wherever it has a bar.
 * @param {Layer} layer
 */
function settle(layer) {
  const rank = (/** @type {Layer} */ { row, form }) =>
    ["queues", "events"].includes(row.lane.kind) ? ["wait", "mark", "solid"].indexOf(form) + 1 : 0;
  const [homes, own] = [layer.row.run.homes, rank(layer)];
  for (let index = 0; index < layer.events.length; index++) {
    const event = ownEvent(layer, index);
    if (event === NO_EVENT) continue;
    const home = homes[event];
    const lead = home ? own - rank(home.layer) : 1;
    if (lead > 0 || (home && lead === 0 && layer.form === "wait" && layer.starts[index] >= startOf(home))) {
      homes[event] = { layer, index };
    }
  }
}

/**
 * @param {PageData} data
 * @returns {Model}
 */
export function buildModel(data) {
  /** @type {Model} */
  const model = { runs: [], rows: [], layers: [], headings: [], height: 0 };
  const head = (/** @type {string} */ text, /** @type {boolean} */ isRun) => {
    model.headings.push({ text, top: model.height, isRun });
    model.height += HEIGHTS.heading;
  };
  for (const own of data.runs) {
    const run = { ...own, position: model.runs.length, homes: new Array(own.events.length), top: model.height, bottom: 0 };
    if (run.heading) head(run.heading, true);
    run.lanes.forEach((lane, position) => {
      const hasRowForEach = lane.rows[0].is_command;
      if (hasRowForEach) head(lane.name === "queue" ? "Queue" : `Queue ${lane.name}`, false);
      else if (lane.section !== run.lanes[position - 1]?.section && !run.heading) head(lane.section, false);
      lane.rows.forEach(({ is_strip, layers }, number) => {
        const isCrowded = lane.rows.length > 8 && !hasRowForEach && lane.kind !== "annotations";
        const height = is_strip ? HEIGHTS.strip : isCrowded ? HEIGHTS.crowdedRow : HEIGHTS.row;
        /** @type {Row} */
        const row = { run, lane, name: "", top: model.height, height, isShaded: position % 2 === 0, layers: [] };
        row.layers = layers.map((layer) => unpackLayer(layer, row));
        row.layers.forEach(settle);
        if (hasRowForEach) row.name = titleOf(run, row.layers[0].events[0]);
        else if (number === 0) row.name = run.heading ? nameBeside(lane) : lane.name;
        model.rows.push(row);
        model.layers.push(...row.layers);
        model.height += height;
      });
    });
    run.bottom = model.height += 6;
    model.runs.push(run);
  }
  return model;
}

/**
 * One of two runs has no headings for its kinds of lane.
 * @param {Lane} lane
 */
function nameBeside({ kind, name, gpu }) {
  const lead = { path: "path", steps: "steps", annotations: "in", engines: "engine", loops: "loop" }[kind];
  return [gpu !== null && `GPU ${gpu}`, lead, name].filter(Boolean).join(" ");
}

/**
 * A host's wait names the event that ended it, but is no part of it.
 * @param {Layer} layer
 * @param {number} index
 */
export function ownEvent(layer, index) {
  return layer.form === "wait" && layer.row.lane.kind === "host" ? NO_EVENT : layer.events[index];
}

/**
 * @param {RunData} run
 * @param {number} event
 */
export function titleOf(run, event) {
  const { label, name } = run.events[event];
  return label === undefined ? name : (run.short_texts[label] ?? run.texts[label]);
}

/**
 * @param {Layer} layer
 * @param {number} index
 */
export function labelOf(layer, index) {
  const [run, event] = [layer.row.run, ownEvent(layer, index)];
  const label = run.labels[layer.tags[index]];
  if (event !== NO_EVENT && layer.form !== "wait") return titleOf(run, event);
  return label === null ? "" : (run.short_texts[label] ?? run.texts[label]);
}

/**
 * When an event reached each of its stages.
 * @param {RunData} run
 * @param {number} event
 */
export function stagesOf(run, event) {
  let time = -run.origin;
  return run.events[event].stages.map((step) => (step === null ? null : (time += step)));
}

/** @param {Bar} bar */
export function startOf({ layer, index }) {
  return layer.starts[index];
}

/** @param {Bar} bar */
export function endOf({ layer, index }) {
  return layer.ends[index];
}

/**
 * The position of the first of some sorted times that is not before `time`.
 * @param {Float64Array} times
 * @param {number} time
 */
export function firstFrom(times, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * The bar of a row that is nearest to a time, within `reach`. Of equally near ones, it is the one drawn on top.
 * @param {Row} row
 * @param {number} time
 * @param {number} reach
 */
export function nearestBar(row, time, reach) {
  /** @type {Bar | null} */
  let best = null;
  for (const layer of row.layers) {
    const next = firstFrom(layer.ends, time);
    for (const index of [next - 1, next]) {
      const distance = Math.max(layer.starts[index] - time, time - layer.ends[index], 0);
      if (distance <= reach) [best, reach] = [{ layer, index }, distance];
    }
  }
  return best;
}
