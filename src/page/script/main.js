// Opens the page, and joins its parts.

import { arrowsOf } from "./arrows.js";
import { goTo } from "./choice.js";
import { applyColours } from "./colours.js";
import { listenToKeys, listenToTools } from "./controls.js";
import { unpack } from "./data.js";
import { showDetails } from "./details.js";
import { part, penOf } from "./dom.js";
import { keepLink, readLink } from "./link.js";
import { drawFrame, measure, showLegend } from "./paint.js";
import { listenToPointers } from "./pointer.js";
import { showTop } from "./top.js";
import { showTrees } from "./tree.js";
import { AXIS_HEIGHT, View } from "./view.js";

/**
 * Draws at most once a frame, and only after a change.
 * @param {HTMLCanvasElement} canvas
 * @param {View} view
 */
function keepDrawn(canvas, view) {
  let [palette, arrows, request] = [applyColours(view), arrowsOf(null), 0];
  const draw = () => drawFrame(penOf(canvas), view, palette, arrows);
  const resize = () => {
    measure(canvas, view);
    part("rest", HTMLElement).style.height = `${Math.max(0, view.model.height + AXIS_HEIGHT - view.box.height)}px`;
    draw();
  };
  view.on(["colours"], () => showLegend(part("legend", HTMLElement), (palette = applyColours(view))));
  view.on(["choice"], () => (arrows = arrowsOf(view.chosen)));
  view.on(["view", "choice", "highlight", "colours"], () => {
    cancelAnimationFrame(request);
    request = requestAnimationFrame(draw);
  });
  view.scroller.style.setProperty("--lanes-height", `${view.model.height + AXIS_HEIGHT}px`);
  view.scroller.addEventListener("scroll", () => view.tell("view"));
  new ResizeObserver(resize).observe(view.scroller);
  resize();
}

/** @param {View} view */
function explore(view) {
  const [canvas, details] = [part("canvas", HTMLCanvasElement), part("details", HTMLElement)];
  part("explorer", HTMLElement).hidden = false;
  keepDrawn(canvas, view);
  view.on(["choice"], () => {
    // The button that was pressed is about to go.
    if (details.contains(document.activeElement)) canvas.focus({ preventScroll: true });
    showDetails(details, view);
    details.parentElement?.scrollTo(0, 0);
  });
  showTrees(part("tree", HTMLElement), view);
  listenToPointers(canvas, part("tip", HTMLElement), view);
  listenToTools(view);
  listenToKeys(view);
  readLink(view);
  const isWhole = view.data.view.every((time, end) => time === view.data.extent[end]);
  if (isWhole && !location.hash.includes("from=")) goTo(view, view.chosen);
  keepLink(view, part("share", HTMLElement));
}

async function open() {
  const data = await unpack(part("data", HTMLElement).textContent ?? "");
  const [view, dark] = [new View(data, part("lanes", HTMLElement)), matchMedia("(prefers-color-scheme: dark)")];
  const followTheme = () => Object.assign(view, { isDark: dark.matches }).tell("colours");
  view.on(["colours"], () => (document.documentElement.dataset.theme = view.isDark ? "dark" : "light"));
  dark.addEventListener("change", followTheme);
  followTheme();
  showTop(part("top", HTMLElement), data);
  if (view.model.rows.length > 0) explore(view);
}

open().catch((/** @type {Error} */ error) => {
  const advice = "The file may have been cut short on its way, or the browser may be too old.";
  part("top", HTMLElement).textContent = `This page cannot open (${error.message}). ${advice}`;
  throw error;
});
