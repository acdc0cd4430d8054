// The toolbar and the keys.

import { causeOf, choose, chosenMatch, follow, retrace, stepAcross, stepAlong, stepMatch, zoomTo } from "./choice.js";
import { fill, part } from "./dom.js";
import { countText } from "./format.js";
import { setHighlight } from "./highlight.js";
import { endOf, startOf } from "./model.js";
/** @import { View } from "./view.js" */

/**
 * About the chosen bar, if that is in view.
 * @param {View} view
 * @param {number} factor
 */
function zoomBy(view, factor) {
  const times = view.chosen ? [startOf(view.chosen), endOf(view.chosen)] : [];
  view.zoom(factor, times.find((time) => view.from <= time && time <= view.to) ?? view.from + view.span / 2);
}

/** @param {View} view */
function togglePath(view) {
  setHighlight(view, view.highlight && "path" in view.highlight ? null : { path: true });
}

/** @param {View} view */
function listenToSearch(view) {
  const find = part("find", HTMLInputElement);
  find.hidden = view.data.bin !== null;
  find.addEventListener("input", () => setHighlight(view, find.value.trim() ? { query: find.value.trim() } : null));
  find.addEventListener("keydown", (event) => {
    if (event.key === "Enter") stepMatch(view, event.shiftKey ? -1 : 1);
    if (event.key !== "Escape") return;
    event.preventDefault();
    part("canvas", HTMLElement).focus();
  });
  view.on(["highlight", "choice"], () => {
    const [{ highlight, matches }, position] = [view, chosenMatch(view)];
    const query = highlight && "query" in highlight ? highlight.query : "";
    if (find.value.trim() !== query) find.value = query;
    part("path", HTMLElement).ariaPressed = String(highlight !== null && "path" in highlight);
    part("matches", HTMLElement).hidden = !highlight || view.data.bin !== null;
    const count = countText(matches.length);
    part("count", HTMLElement).textContent = position < 0 ? `${count} found` : `${countText(position + 1)} of ${count}`;
  });
}

/** @param {View} view */
export function listenToTools(view) {
  const [colours, theme] = [part("colours", HTMLSelectElement), part("theme", HTMLElement)];
  const actions = {
    previous: () => stepMatch(view, -1),
    next: () => stepMatch(view, 1),
    path: () => togglePath(view),
    "zoom-in": () => zoomBy(view, 0.5),
    "zoom-out": () => zoomBy(view, 2),
    whole: () => view.showWhole(),
    theme: () => Object.assign(view, { isDark: !view.isDark }).tell("colours"),
  };
  for (const [id, action] of Object.entries(actions)) part(id, HTMLElement).addEventListener("click", action);
  part("path", HTMLElement).hidden = !view.model.runs.some((run) => run.path?.segments.length);
  fill(colours, ["kind", ...view.data.colourings.map(({ by }) => by)].map((by) => new Option(`Colour by ${by}`, by)));
  colours.addEventListener("change", () => Object.assign(view, { colorBy: colours.value }).tell("colours"));
  view.on(["colours"], () => {
    colours.value = view.colorBy;
    theme.textContent = view.isDark ? "Light" : "Dark";
  });
  listenToSearch(view);
}

/** @param {View} view */
export function listenToKeys(view) {
  const canvas = part("canvas", HTMLElement);
  const isSummary = view.data.bin !== null;
  const across = (/** @type {1 | -1} */ way) => (isSummary ? view.scroller.scrollBy(0, 44 * way) : stepAcross(view, way));
  /** @type {Record<string, () => unknown>} */
  const keys = {
    ArrowLeft: () => view.pan(-view.span / 8),
    ArrowRight: () => view.pan(view.span / 8),
    ArrowUp: () => across(-1),
    ArrowDown: () => across(1),
    "+": () => zoomBy(view, 0.5),
    "=": () => zoomBy(view, 0.5),
    "-": () => zoomBy(view, 2),
    0: () => view.showWhole(),
    n: () => isSummary || stepAlong(view, 1),
    p: () => isSummary || stepAlong(view, -1),
    f: () => view.chosen && zoomTo(view, view.chosen),
    b: () => view.chosen && follow(view, causeOf(view.chosen)),
    r: () => retrace(view),
    c: () => part("path", HTMLElement).hidden || togglePath(view),
    "/": () => part("find", HTMLInputElement).select(),
    Escape: () => (view.chosen ? choose(view, null) : setHighlight(view, null)),
  };
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    // Elsewhere the arrows scroll.
    const isElsewhere = event.key.startsWith("Arrow") && event.target !== canvas && event.target !== document.body;
    if (isTyping || isElsewhere || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
    event.preventDefault();
    keys[event.key]();
  });
}
