// Times and names as people read them.

const UNITS = /** @type {const} */ ([[1e12, "s"], [1e9, "ms"], [1e6, "µs"], [1e3, "ns"]]);

/**
 * Exact, as far as a number can be, unless `digits` rounds it.
 * @param {number} ps
 * @param {number} [like] A time whose unit it takes.
 */
export function timeText(ps, digits = 15, like = ps) {
  const [size, unit] = UNITS.find(([size]) => Math.abs(like) >= size) ?? UNITS[3];
  const number = (ps / size).toLocaleString("en-US", { maximumSignificantDigits: digits, useGrouping: false });
  return `${number.replace(/^-0$/, "0")}\u00a0${unit}`;
}

/** @param {number | bigint} number */
export function countText(number) {
  return number.toLocaleString("en-US");
}

/**
 * @param {string} text
 * @param {number} most
 */
export function shorten(text, most) {
  const letters = [...text.slice(0, 2 * most + 2)];
  return letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
}

/**
 * Round times within a view. Far from zero they count from a base, which keeps them short.
 * @param {number} from
 * @param {number} to
 * @param {number} most
 */
export function axisTicks(from, to, most) {
  const least = (to - from) / Math.max(1, most);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const base = Math.abs(to) / step > 1000 ? Math.floor(from / (power * 100)) * power * 100 : 0;
  const ticks = [];
  for (let count = Math.ceil((from - base) / step); base + count * step <= to; count++) {
    ticks.push({ at: base + count * step, text: (base ? "+" : "") + timeText(count * step, 6, to - base) });
  }
  return { base, ticks };
}
