// A whole frame of the timeline, and its legend.

import { drawChoice } from "./arrows.js";
import { drawBars, drawMark, fitted, thickness } from "./bars.js";
import { fill, make, penOf } from "./dom.js";
import { axisTicks, timeText } from "./format.js";
import { AXIS_HEIGHT } from "./view.js";
/** @import { Arrow } from "./arrows.js" */
/** @import { Palette } from "./colours.js" */
/** @import { View } from "./view.js" */

const FONT = "12px system-ui, sans-serif";
const MARGIN = 16;

/**
 * @param {HTMLCanvasElement} canvas
 * @param {View} view
 */
export function measure(canvas, view) {
  const [width, height] = [view.scroller.clientWidth, view.scroller.clientHeight];
  const names = Math.max(6, ...view.model.rows.map((row) => row.name.length));
  view.box = { width, height, left: Math.round(Math.min(7 * names + MARGIN + 20, 0.26 * width, 200)), right: width - 10 };
  [canvas.width, canvas.height] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
  canvas.style.height = `${height}px`;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {View} view
 * @param {Palette["theme"]} theme
 */
function drawCuts(pen, view, theme) {
  for (const { cut, origin, top, bottom } of view.model.runs) {
    if (!cut) continue;
    const x = view.xOf(cut[0] - origin);
    const text = `${cut[1]} at ${timeText(cut[0] - origin, 4)}`;
    const fitsAfter = x + pen.measureText(text).width + 8 < view.box.width;
    Object.assign(pen, { fillStyle: theme.alarm, textAlign: fitsAfter ? "left" : "right" });
    pen.fillRect(x - 1, view.yOf(top), 1.5, bottom - top);
    pen.fillText(text, x + (fitsAfter ? 4 : -5), view.yOf(top) + 12);
  }
  pen.textAlign = "left";
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {View} view
 * @param {Palette} palette
 * @param {Arrow[]} arrows
 */
export function drawFrame(pen, view, palette, arrows) {
  const [{ width, height, left, right }, { theme }] = [view.box, palette];
  const isSeen = (/** @type {{top: number}} */ { top }) => view.yOf(top) > 0 && view.yOf(top) < height;
  const rows = view.model.rows.filter(isSeen);
  const { base, ticks } = axisTicks(view.from, view.to, (right - left) / 76);
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  Object.assign(pen, { font: FONT, textBaseline: "middle", fillStyle: theme.ground });
  pen.fillRect(0, 0, width, height);
  pen.fillStyle = theme.band;
  for (const row of rows) if (row.isShaded) pen.fillRect(0, view.yOf(row.top), width, row.height);
  pen.fillStyle = theme.line;
  for (const { at } of ticks) pen.fillRect(Math.round(view.xOf(at)), 0, 1, height);

  pen.save();
  pen.clip(new Path2D(`M${left - 6} 0H${width}V${height}H${left - 6}z`));
  drawBars(pen, view, rows.flatMap((row) => row.layers), palette);
  drawCuts(pen, view, theme);
  drawChoice(pen, view, arrows, palette);
  pen.restore();

  pen.fillStyle = theme.ink;
  for (const row of rows) pen.fillText(fitted(pen, row.name, left - MARGIN - 12), MARGIN + 6, view.yOf(row.top) + row.height / 2);
  for (const { text, top, isRun } of view.model.headings.filter(isSeen)) {
    Object.assign(pen, { font: `600 ${FONT}`, fillStyle: isRun ? theme.ink : theme.muted });
    if (isRun && top > 0) pen.fillRect(0, view.yOf(top), width, 1);
    pen.fillText(fitted(pen, text, width - 2 * MARGIN), MARGIN, view.yOf(top) + 13);
  }

  Object.assign(pen, { font: FONT, fillStyle: theme.ground });
  pen.fillRect(0, 0, width, AXIS_HEIGHT);
  pen.fillStyle = theme.muted;
  const lead = base ? timeText(base) : "";
  pen.fillText(lead, 4, AXIS_HEIGHT / 2);
  for (const { at, text } of ticks) {
    const [x, half] = [Math.round(view.xOf(at)), pen.measureText(text).width / 2];
    pen.fillRect(x, AXIS_HEIGHT - 4, 1, 4);
    if (x - half > pen.measureText(lead).width + 12) pen.fillText(text, Math.min(x - half, width - 2 * half - 2), AXIS_HEIGHT / 2);
  }
}

/**
 * @param {HTMLElement} legend
 * @param {Palette} palette
 */
export function showLegend(legend, { paints, theme }) {
  const used = new Map(paints.filter((paint) => paint.isUsed).map((paint) => [paint.name + paint.css, paint]));
  const items = [...used.values()].map((paint) => {
    const swatch = Object.assign(make("canvas", ""), { width: 36, height: 28 });
    const [pen, height] = [penOf(swatch), thickness(paint.symbol, 16)];
    pen.scale(2, 2);
    if (!["bar", "band", "rule"].includes(paint.symbol)) drawMark(pen, paint, { x: 9, y: 7, rise: 6, ink: theme.ink });
    else {
      for (const style of [paint.css, paint.stripes ?? paint.css]) {
        pen.fillStyle = style;
        pen.fillRect(0, 7 - height / 2, 18, height);
      }
    }
    return make("li", "", swatch, paint.name);
  });
  fill(legend, items);
}
