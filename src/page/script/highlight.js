// Which bars stand out: those of a search, of the critical path, or of a node of its trees.

import { NO_EVENT, firstFrom, ownEvent, startOf } from "./model.js";
/** @import { Bar, Layer, Run } from "./model.js" */
/** @import { Highlight, View } from "./view.js" */

/**
 * @param {Run} run
 * @param {Layer[]} layers
 * @param {string} query
 * @returns {Bar[]} One for each thing that was found.
 */
function lightNamed(run, layers, query) {
  const has = (/** @type {string} */ text) => text.toLowerCase().includes(query.toLowerCase());
  const texts = run.texts.map(has);
  const events = run.events.map(({ name, label }) => has(name) || (label !== undefined && texts[label]));
  const tags = run.labels.map((label) => label !== null && texts[label]);
  const found = run.homes.flatMap((home, event) => (home && events[event] ? [home] : []));
  for (const layer of layers) {
    layer.lit = layer.roles.map((_, index) => {
      const event = ownEvent(layer, index);
      if (event !== NO_EVENT) return Number(events[event]);
      if (tags[layer.tags[index]] && layer.row.lane.kind !== "path") found.push({ layer, index });
      return Number(tags[layer.tags[index]]);
    });
  }
  return found;
}

/**
 * @param {Run} run
 * @param {Layer[]} layers
 * @param {number | null} node `null` is the whole path.
 * @returns {Bar[]} Its bars in the path's own lane.
 */
function lightPath({ path, origin, events }, layers, node) {
  const nodes = path?.nodes ?? [];
  const after = nodes.findIndex(({ depth }, other) => node !== null && other > node && depth <= nodes[node].depth);
  const isUnder = (/** @type {number | null} */ leaf) =>
    node === null || (leaf !== null && leaf >= node && (after < 0 || leaf < after));
  const own = layers.filter(({ row }) => row.lane.kind === "path");
  const threads = Map.groupBy(layers.filter(({ form }) => form === "solid"), ({ row }) => row.lane.thread);
  const commands = new Uint8Array(events.length);
  let end = (path?.start ?? 0) - origin;
  for (const [length, event, thread, leaves] of path?.segments ?? []) {
    const start = end;
    end += length;
    if (!leaves.some(isUnder)) continue;
    if (event !== null) commands[event] = 1;
    for (const layer of thread === null ? own : own.concat(threads.get(thread) ?? [])) {
      for (let index = firstFrom(layer.ends, start + 0.5); layer.starts[index] < end; index++) {
        if (layer.lit) layer.lit[index] = 1;
      }
    }
  }
  for (const layer of layers.filter(({ row }) => ["queues", "engines"].includes(row.lane.kind))) {
    layer.lit = layer.roles.map((_, index) => (layer.form === "wait" ? 0 : (commands[layer.events[index]] ?? 0)));
  }
  return own.slice(0, 1).flatMap((layer) => [...(layer.lit ?? [])].flatMap((is, index) => (is ? [{ layer, index }] : [])));
}

/**
 * @param {View} view
 * @param {Highlight} highlight
 */
export function setHighlight(view, highlight) {
  view.highlight = highlight;
  const matches = view.model.runs.flatMap((run) => {
    const layers = view.model.layers.filter((layer) => layer.row.run === run);
    if (view.data.bin !== null) return [];
    for (const layer of layers) layer.lit = highlight && new Uint8Array(layer.roles.length);
    if (!highlight) return [];
    if ("query" in highlight) return lightNamed(run, layers, highlight.query);
    if ("path" in highlight) return lightPath(run, layers, null);
    return highlight.run === run ? lightPath(run, layers, highlight.node) : [];
  });
  view.matches = matches.sort((a, b) => startOf(a) - startOf(b));
  view.tell("highlight");
}
