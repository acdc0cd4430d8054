// The wheel, the mouse and fingers.

import { choose, zoomTo } from "./choice.js";
import { tipText } from "./details.js";
import { nearestBar } from "./model.js";
import { AXIS_HEIGHT } from "./view.js";
/** @import { View } from "./view.js" */

/** In pixels: how far a click may move, and how far it may miss. */
const SLACK = 5;

/**
 * @param {View} view
 * @param {MouseEvent} event
 */
function barUnder(view, { offsetX: x, offsetY: y }) {
  const row = view.model.rows.find(({ top, height }) => view.yOf(top) <= y && y < view.yOf(top) + height);
  if (!row || y < AXIS_HEIGHT) return null;
  // A command's name stands for it.
  if (x < view.box.left - SLACK) return row.lane.rows[0].is_command ? (row.run.homes[row.layers[0].events[0]] ?? null) : null;
  return nearestBar(row, view.timeAt(x), SLACK * view.timePerPixel);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {View} view
 */
function listenToWheel(canvas, view) {
  const turn = (/** @type {WheelEvent} */ event) => {
    if (event.offsetX < view.box.left && !event.ctrlKey) return;
    event.preventDefault();
    const pixels = [1, 30, 400][event.deltaMode];
    const [across, down] = [event.deltaX * pixels, event.deltaY * pixels];
    if (event.shiftKey || Math.abs(across) > Math.abs(down)) view.pan((across || down) * view.timePerPixel);
    // A pinch on a touchpad arrives as small turns with the control key.
    else view.zoom(2 ** Math.max(-1, Math.min(down / (event.ctrlKey ? 80 : 200), 1)), view.timeAt(event.offsetX));
  };
  canvas.addEventListener("wheel", turn, { passive: false });
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {HTMLElement} tip
 * @param {View} view
 */
export function listenToPointers(canvas, tip, view) {
  /** @type {Map<number, {x: number, y: number}>} */
  const pressed = new Map();
  let travel = 0;
  const grip = () => {
    const [a, b = a] = pressed.values();
    return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, spread: Math.max(20, Math.hypot(a.x - b.x, a.y - b.y)) };
  };
  const press = (/** @type {PointerEvent} */ event) => pressed.set(event.pointerId, { x: event.offsetX, y: event.clientY });
  const hover = (/** @type {PointerEvent} */ event) => {
    const bar = barUnder(view, event);
    tip.hidden = !bar;
    canvas.style.cursor = bar ? "pointer" : "";
    if (!bar) return;
    tip.textContent = tipText(view, bar);
    tip.style.left = "0";
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight)}px`;
  };
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    travel = pressed.size === 0 ? 0 : Infinity;
    press(event);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!pressed.has(event.pointerId)) return hover(event);
    const before = grip();
    press(event);
    const now = grip();
    travel += Math.hypot(now.x - before.x, now.y - before.y);
    view.pan((before.x - now.x) * view.timePerPixel);
    view.zoom(before.spread / now.spread, view.timeAt(now.x));
    view.scroller.scrollTop += before.y - now.y;
  });
  canvas.addEventListener("pointerup", (event) => {
    if (pressed.delete(event.pointerId) && travel < SLACK && !view.data.bin) choose(view, barUnder(view, event));
  });
  canvas.addEventListener("pointercancel", (event) => pressed.delete(event.pointerId));
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));
  canvas.addEventListener("dblclick", () => view.chosen && zoomTo(view, view.chosen));
  view.on(["view"], () => (tip.hidden = true));
  listenToWheel(canvas, view);
}
