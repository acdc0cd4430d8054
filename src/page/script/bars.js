// The bars. Each layer is worked out as one line of pixels and then stretched, so many bars cost little more than few.

import { make, penOf } from "./dom.js";
import { shorten } from "./format.js";
import { firstFrom, labelOf } from "./model.js";
/** @import { Paint, Palette } from "./colours.js" */
/** @import { Layer } from "./model.js" */
/** @import { View } from "./view.js" */

/** The opacity of what is not highlighted. */
const DIM = 0.16;
/** What a highlighted bar or an alarm counts for in a pixel that it shares. */
const LOUD = 1000;
const lineCanvas = make("canvas", "");
const linePen = penOf(lineCanvas);

/**
 * @param {View} view
 * @param {Layer} layer
 */
function inView({ from, to }, layer) {
  return [firstFrom(layer.ends, from), firstFrom(layer.starts, to + 1)];
}

/**
 * For each paint, dim and then lit: its red, green and blue, each times its weight, and that weight.
 * @param {Paint[]} paints
 */
function weighted(paints) {
  const both = paints.flatMap(({ rgb, is_alarm }) =>
    [1, LOUD].flatMap((weight) => [...rgb, 1].map((level) => level * weight * (is_alarm ? LOUD : 1))),
  );
  return Float64Array.from(both);
}

/**
 * Each pixel gets the mean colour of the bars in it, and is paler the less of it they cover.
 * @param {View} view
 * @param {Layer} layer
 * @param {Float64Array} levels From `weighted`.
 * @param {Uint8ClampedArray} pixels
 */
function shade(view, layer, levels, pixels) {
  const { starts, ends, looks, lit } = layer;
  const [width, last] = [pixels.length / 4, inView(view, layer)[1]];
  const [step, hasGaps] = [view.span / width, layer.form === "solid"];
  let [index] = inView(view, layer);
  // This loop meets every bar in view in every frame, so it keeps to plain numbers.
  for (let x = 0; x < width && index < last; x++) {
    const left = view.from + x * step;
    const right = x + 1 < width ? left + step : view.to + 1;
    let red = 0, green = 0, blue = 0, weight = 0, covered = 0, isLit = 0;
    const first = index;
    for (; index < last && starts[index] < right; index++) {
      const start = starts[index], end = ends[index], own = lit === null ? 1 : lit[index];
      const time = (end < right ? end : right) - (start > left ? start : left) + step / 1000;
      const at = 8 * looks[index] + 4 * own;
      red += levels[at] * time;
      green += levels[at + 1] * time;
      blue += levels[at + 2] * time;
      weight += levels[at + 3] * time;
      covered += levels[at + 3] > LOUD ? step : time;
      isLit |= own;
      if (end >= right) break;
    }
    // The pixel in which a long bar ends parts it from the next, unless a short one would be lost there.
    const isGap = hasGaps && index === first + 1 && ends[first] - starts[first] > 5 * step && starts[first] < left - step;
    if (weight === 0 || isGap) continue;
    pixels[4 * x] = red / weight;
    pixels[4 * x + 1] = green / weight;
    pixels[4 * x + 2] = blue / weight;
    pixels[4 * x + 3] = 255 * Math.min(1, 0.4 + (0.6 * covered) / step) * (isLit ? 1 : DIM);
  }
}

/**
 * @param {string} symbol
 * @param {number} rowHeight
 */
export function thickness(symbol, rowHeight) {
  return symbol === "rule" ? 2 : symbol === "band" ? Math.min(7, rowHeight - 3) : rowHeight - 4;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Paint} paint
 * @param {{x: number, y: number, rise: number, ink: string}} at
 */
export function drawMark(pen, { symbol, css }, { x, y, rise, ink }) {
  const head = (/** @type {number} */ way) => `M${x} ${y - way * rise}v${2 * way * rise}m-3 ${-4 * way}l3 ${4 * way}l3 ${-4 * way}`;
  const paths = {
    diamond: `M${x} ${y - 5}l5 5l-5 5l-5 -5z`,
    cross: `M${x - 4} ${y - 4}l8 8m0 -8l-8 8`,
    release: head(-1),
    deadline: head(1),
  };
  const path = new Path2D(paths[/** @type {keyof typeof paths} */ (symbol)] ?? `M${x} ${y - rise}v${2 * rise}`);
  Object.assign(pen, { fillStyle: css, strokeStyle: symbol === "cross" ? css : ink, lineWidth: symbol === "cross" ? 2.5 : 1.25 });
  if (symbol === "diamond") pen.fill(path);
  pen.stroke(path);
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} room
 */
export function fitted(pen, text, room) {
  for (let most = Math.floor(room / 4); most > 2; ) {
    const short = shorten(text, most);
    const width = pen.measureText(short).width;
    if (width <= room) return short;
    most = Math.min(most - 1, Math.floor((short.length * room) / width));
  }
  return "";
}

/**
 * Hatching, names and marks, for the bars that have room for them.
 * @param {CanvasRenderingContext2D} pen
 * @param {View} view
 * @param {Layer} layer
 * @param {Palette} palette
 */
function decorate(pen, view, layer, { paints, theme }) {
  const { starts, ends, row } = layer;
  const [y, [first, last], least] = [view.yOf(row.top) + row.height / 2, inView(view, layer), 8 * view.timePerPixel];
  const isMark = layer.form === "mark";
  let marked = -Infinity;
  for (let index = first; index < last; index++) {
    if (isMark ? ends[index] - marked < least / 2 : ends[index] - starts[index] < least) continue;
    const [paint, isLit] = [paints[layer.looks[index]], layer.lit?.[index] ?? 1];
    const [left, right] = [Math.max(view.xOf(starts[index]), view.box.left), Math.min(view.xOf(ends[index]), view.box.right)];
    pen.globalAlpha = isLit ? 1 : 2.5 * DIM;
    if (isMark) {
      drawMark(pen, paint, { x: right, y, rise: row.height / 2 - 2, ink: theme.ink });
      marked = ends[index];
      continue;
    }
    if (paint.stripes && isLit) {
      const height = thickness(paint.symbol, row.height);
      pen.fillStyle = paint.stripes;
      pen.fillRect(left, Math.round(y - height / 2), right - left - 1, height);
    }
    const isNamed = layer.form === "solid" ? row.height > 16 : row.lane.kind === "host";
    if (isNamed && right - left > 28) {
      const text = fitted(pen, labelOf(layer, index), right - left - 8);
      pen.fillStyle = layer.form === "solid" && isLit ? paint.text : theme.ink;
      pen.fillText(text, left + 4, layer.form === "solid" ? y + 0.5 : y - 6);
    }
  }
  pen.globalAlpha = 1;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {View} view
 * @param {Layer[]} layers
 * @param {Palette} palette
 */
export function drawBars(pen, view, layers, palette) {
  const { left, right } = view.box;
  const width = Math.max(1, Math.round((right - left) * devicePixelRatio));
  const [image, levels] = [new ImageData(width, layers.length + 1), weighted(palette.paints)];
  // Marks that would run into each other become a thin line along the top of their row.
  const isLine = layers.map((layer, number) => {
    const [first, last] = inView(view, layer);
    const isLine = layer.form !== "mark" || (last - first > (right - left) / 10 && !palette.paints[layer.roles[0]].is_alarm);
    if (isLine) shade(view, layer, levels, image.data.subarray(4 * width * number, 4 * width * (number + 1)));
    return isLine;
  });
  if (lineCanvas.width !== width || lineCanvas.height < image.height) Object.assign(lineCanvas, { width, height: image.height });
  linePen.putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  layers.forEach((layer, number) => {
    const { top, height: rowHeight } = layer.row;
    const height = layer.form === "mark" ? 2 : thickness(palette.paints[layer.roles[0]].symbol, rowHeight);
    const y = view.yOf(top) + (layer.form === "mark" ? 0 : Math.round((rowHeight - height) / 2));
    if (isLine[number]) pen.drawImage(lineCanvas, 0, number, width, 1, left, y, right - left, height);
    if (layer.form !== "mark" || !isLine[number]) decorate(pen, view, layer, palette);
  });
}
