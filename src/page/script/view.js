// What the reader has chosen, and the stretch of time in view.

import { buildModel } from "./model.js";
/** @import { PageData } from "./data.js" */
/** @import { Bar, Model, Run } from "./model.js" */

/** @typedef {"view" | "choice" | "highlight" | "colours"} Change */
/** @typedef {{path: true} | {query: string} | {run: Run, node: number} | null} Highlight */

export const AXIS_HEIGHT = 26;
/** In picoseconds. */
const LEAST_SPAN = 2000;

export class View {
  /** @type {Bar | null} */
  chosen = null;
  /** @type {Bar[]} The bars that a walk along causes came by. */
  trail = [];
  /** @type {Highlight} */
  highlight = null;
  /** @type {Bar[]} The highlighted bars to step through. */
  matches = [];
  isDark = false;
  #changes = new EventTarget();

  /**
   * @param {PageData} data
   * @param {HTMLElement} scroller
   */
  constructor(data, scroller) {
    this.data = data;
    this.scroller = scroller;
    /** @type {Model} */
    this.model = buildModel(data);
    this.colorBy = data.color_by;
    this.from = data.view[0];
    this.to = data.view[1];
    this.earliest = data.extent[0] || -Math.max(0, ...data.runs.map((run) => run.origin));
    // A summary stops where a bin would be wider than a few pixels, and a number has only 53 bits.
    this.leastSpan = Math.max(LEAST_SPAN, (data.bin ?? 0) * 400, data.extent[1] / 2 ** 42);
    /** The size of the canvas, and where in it the times begin and end. */
    this.box = { width: 0, height: 0, left: 0, right: 1 };
  }

  /**
   * @param {Change[]} changes
   * @param {() => void} listener
   */
  on(changes, listener) {
    for (const change of changes) this.#changes.addEventListener(change, listener);
  }

  /** @param {Change} change */
  tell(change) {
    this.#changes.dispatchEvent(new Event(change));
  }

  get span() {
    return this.to - this.from;
  }

  get timePerPixel() {
    return this.span / (this.box.right - this.box.left);
  }

  /** @param {number} time */
  xOf(time) {
    return this.box.left + (time - this.from) / this.timePerPixel;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.from + (x - this.box.left) * this.timePerPixel;
  }

  /** @param {number} top A height in the model. */
  yOf(top) {
    return top + AXIS_HEIGHT - Math.round(this.scroller.scrollTop);
  }

  /** @param {number} span */
  #allowed(span) {
    return Math.min(Math.max(span, this.leastSpan), this.data.extent[1] - this.earliest);
  }

  /**
   * As near as the page's limits allow.
   * @param {number} from
   * @param {number} to
   */
  show(from, to) {
    const span = this.#allowed(to - from);
    this.from = Math.max(this.earliest, Math.min((from + to - span) / 2, this.data.extent[1] - span));
    this.to = this.from + span;
    this.tell("view");
  }

  showWhole() {
    this.show(...this.data.extent);
  }

  /**
   * @param {number} factor Above 1 it zooms out.
   * @param {number} about The time that stays in its place.
   */
  zoom(factor, about) {
    const span = this.#allowed(this.span * factor);
    const from = about - ((about - this.from) * span) / this.span;
    this.show(from, from + span);
  }

  /** @param {number} time */
  pan(time) {
    this.show(this.from + time, this.to + time);
  }
}
