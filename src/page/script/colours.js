// The palette for the theme and the colouring that are chosen.

import { make, penOf } from "./dom.js";
/** @import { Hatch, Look, Rgb } from "./data.js" */
/** @import { View } from "./view.js" */

/** @typedef {Look & {rgb: Rgb, css: string, text: string, stripes: CanvasPattern | null, isUsed: boolean}} Paint */
/** @typedef {{paints: Paint[], theme: Record<(typeof THEME)[number], string>}} Palette */

const THEME = /** @type {const} */ (["ground", "band", "line", "ink", "muted", "chosen", "alarm"]);

/**
 * @param {Hatch} hatch
 * @param {string} colour
 */
function stripesOf(hatch, colour) {
  if (hatch === "none") return null;
  const tile = Object.assign(make("canvas", ""), { width: 7, height: 7 });
  const pen = penOf(tile);
  pen.fillStyle = colour;
  for (let step = 0; step < 7; step++) {
    if (hatch !== "falling") pen.fillRect(step, 6 - step, 1, 1);
    if (hatch !== "rising") pen.fillRect(step, step, 1, 1);
  }
  return pen.createPattern(tile, "repeat");
}

/**
 * It also gives each bar its position in the palette.
 * @param {View} view
 * @returns {Palette}
 */
export function applyColours({ data, model, colorBy, isDark }) {
  const colouring = data.colourings.find(({ by }) => by === colorBy);
  const paints = [...data.looks, ...(colouring?.looks ?? [])].map((look) => {
    const rgb = isDark ? look.dark : look.light;
    const isPale = 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2] > 140;
    const stripes = stripesOf(look.hatch, isPale ? "#00000040" : "#ffffff50");
    return { ...look, rgb, css: `rgb(${rgb})`, text: isPale ? "#111" : "#fff", stripes, isUsed: false };
  });
  for (const layer of model.layers) {
    const positions = colouring?.positions[layer.row.run.position];
    layer.looks = layer.roles.map((role, index) => {
      if (!positions || !paints[role].is_run) return role;
      const position = positions[layer.tags[index]];
      return position === null ? paints.length - 1 : data.looks.length + position;
    });
    for (const look of layer.looks) paints[look].isUsed = true;
  }
  const style = getComputedStyle(document.documentElement);
  const theme = Object.fromEntries(THEME.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  return { paints, theme: /** @type {Palette["theme"]} */ (theme) };
}
