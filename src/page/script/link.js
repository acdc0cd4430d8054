// The view, kept in the address. Times there are in nanoseconds.

import { barNamed, choose } from "./choice.js";
import { setHighlight } from "./highlight.js";
import { NO_EVENT, ownEvent } from "./model.js";
/** @import { Highlight, View } from "./view.js" */

/** @param {View} view */
function fragmentOf({ from, to, chosen, highlight, colorBy, data, model, scroller }) {
  const fields = new URLSearchParams({ from: `${Math.round(from) / 1000}`, to: `${Math.round(to) / 1000}` });
  if (scroller.scrollTop > 0) fields.set("scroll", `${Math.round(scroller.scrollTop)}`);
  if (colorBy !== data.color_by) fields.set("color-by", colorBy);
  if (chosen) {
    const [{ run }, event] = [chosen.layer.row, ownEvent(chosen.layer, chosen.index)];
    if (event === NO_EVENT) fields.set("bar", `${model.layers.indexOf(chosen.layer)}.${chosen.index}`);
    else fields.set("command", run.events[event].name);
    if (run.position > 0) fields.set("run", `${run.position}`);
  }
  if (highlight && "query" in highlight) fields.set("find", highlight.query);
  else if (highlight) fields.set("path", "path" in highlight ? "all" : `${highlight.run.position}.${highlight.node}`);
  return `#${fields}`;
}

/**
 * @param {View} view
 * @param {URLSearchParams} fields
 * @returns {Highlight}
 */
function highlightIn({ model }, fields) {
  const [query, path] = [fields.get("find"), fields.get("path")];
  if (query) return { query };
  if (path === "all") return { path: true };
  const [position, node] = (path ?? "").split(".").map(Number);
  return model.runs[position]?.path?.nodes[node] ? { run: model.runs[position], node } : null;
}

/**
 * What makes no sense in this page is passed over.
 * @param {View} view
 */
export function readLink(view) {
  const fields = new URLSearchParams(location.hash.slice(1));
  const { data, model } = view;
  const [from, to] = ["from", "to"].map((key) => 1000 * Number(fields.get(key) ?? NaN));
  const [run, name] = [model.runs[Number(fields.get("run"))], fields.size > 0 ? fields.get("command") : data.chosen];
  const [layer, index] = (fields.get("bar") ?? "").split(".").map(Number);
  const bar = model.layers[layer]?.starts[index] === undefined ? null : { layer: model.layers[layer], index };
  view.colorBy = ["kind", ...data.colourings.map(({ by }) => by)].find((by) => by === fields.get("color-by")) ?? data.color_by;
  view.tell("colours");
  setHighlight(view, highlightIn(view, fields));
  choose(view, (run && name ? barNamed(run, name) : bar) ?? null);
  if (from < to && Number.isFinite(to - from)) view.show(from, to);
  else view.show(...data.view);
  view.scroller.scrollTop = Number(fields.get("scroll"));
}

/**
 * @param {View} view
 * @param {HTMLElement} share
 */
export function keepLink(view, share) {
  // In a notebook the page has no address of its own.
  share.hidden = location.protocol === "about:";
  if (share.hidden) return;
  // Browsers limit how often the address may change.
  let timer = 0;
  const write = () => history.replaceState(null, "", fragmentOf(view));
  view.on(["view", "choice", "highlight", "colours"], () => {
    share.textContent = "Copy link";
    clearTimeout(timer);
    timer = setTimeout(write, 250);
  });
  addEventListener("hashchange", () => readLink(view));
  share.addEventListener("click", async () => {
    write();
    const isCopied = await navigator.clipboard?.writeText(location.href).then(() => true, () => false);
    share.textContent = isCopied ? "Copied" : "It is in the address bar";
  });
}
