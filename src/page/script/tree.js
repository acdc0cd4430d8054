// The critical path as trees, whose nodes highlight their bars.

import { button, fill, make } from "./dom.js";
import { setHighlight } from "./highlight.js";
/** @import { Path } from "./data.js" */
/** @import { Run } from "./model.js" */
/** @import { View } from "./view.js" */

/**
 * @param {View} view
 * @param {Run} run
 * @param {Path} path
 */
function treeOf(view, run, { nodes, first_range }) {
  const chosenNode = () => (view.highlight && "node" in view.highlight && view.highlight.run === run ? view.highlight.node : -1);
  const rootOf = (/** @type {number} */ node) => nodes.findLastIndex(({ depth }, other) => depth === 0 && other <= node);
  return nodes.flatMap(({ name, depth, time, share, gain }, node) => {
    const toggle = () => setHighlight(view, chosenNode() === node ? null : { run, node });
    const item = button("", toggle, make("span", "", name), make("span", "r muted", time), make("span", "r", share));
    const note = make("p", "muted", gain);
    item.title = name;
    item.style.cssText = `--depth: ${Math.min(depth, 10)}; --share: ${share.replace(/[<>]/, "")}`;
    // The labels of a part unfold once it is chosen.
    const update = () => {
      item.ariaPressed = String(chosenNode() === node);
      item.hidden = node < first_range && depth > 0 && rootOf(chosenNode()) !== rootOf(node);
      note.hidden = !gain || chosenNode() !== node;
    };
    update();
    view.on(["highlight"], update);
    return [node === first_range && make("h3", "", "Where in the program"), item, note];
  });
}

/**
 * @param {HTMLElement} panel
 * @param {View} view
 */
export function showTrees(panel, view) {
  const trees = view.model.runs.flatMap((run) => {
    if (!run.path?.nodes.length) return [];
    return [make("h2", "", "Critical path"), run.heading && make("p", "muted", run.heading), ...treeOf(view, run, run.path)];
  });
  fill(panel, trees);
}
