// What stands above the timeline: the verdict, its caveats and the suggestions.

import { fill, make } from "./dom.js";
/** @import { ReportTable, PageData } from "./data.js" */

/** @param {ReportTable} table */
function reportTable({ title, align, has_headings, rows }) {
  const lines = rows.map((cells, number) => {
    const tag = has_headings && number === 0 ? "th" : "td";
    return make("tr", "", ...cells.map((cell, column) => make(tag, `${align[column]} ${cell.length < 14 ? "short" : ""}`, cell)));
  });
  return make("div", "table", make("table", "", title && make("caption", "", title), ...lines));
}

/**
 * @param {string} summary
 * @param {boolean} open
 * @param {HTMLElement[]} contents
 */
function folded(summary, open, contents) {
  return contents.length > 0 && Object.assign(make("details", "", make("summary", "", summary), ...contents), { open });
}

/**
 * @param {HTMLElement} header
 * @param {PageData} data
 */
export function showTop(header, { top, notice, runs }) {
  const paragraphs = (/** @type {string} */ className, /** @type {string[]} */ texts) => texts.map((text) => make("p", className, text));
  const verbatim = (/** @type {string[]} */ texts) => texts.map((text) => make("pre", "", text));
  const figure = top.figure && `data:image/svg+xml,${encodeURIComponent(top.figure)}`;
  document.title = `${top.title} – cmdsim`;
  fill(header, [
    make("h1", "", top.title),
    make("span", "muted", top.facts),
    make("p", "verdict", top.verdict),
    ...paragraphs("warning", notice ? [notice, ...top.warnings] : top.warnings),
    make("div", "tables", ...top.tables.map(reportTable)),
    ...paragraphs("", top.notes),
    folded("Where it is stuck, and a fix", true, verbatim(top.deadlocks)),
    folded("Chart", true, figure ? [Object.assign(make("img", ""), { src: figure, alt: top.title })] : []),
    folded("The whole report", runs.length === 0, verbatim(top.reports)),
  ]);
}
