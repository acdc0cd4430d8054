// What is said of the chosen bar.

import { dependantsOf, peersOf } from "./arrows.js";
import { causeOf, follow, retrace, twinOf, zoomTo } from "./choice.js";
import { button, fill, make } from "./dom.js";
import { countText, shorten, timeText } from "./format.js";
import { NO_EVENT, endOf, labelOf, ownEvent, stagesOf, startOf, titleOf } from "./model.js";
/** @import { Holdup, Mention } from "./data.js" */
/** @import { Child } from "./dom.js" */
/** @import { Bar, Run } from "./model.js" */
/** @import { View } from "./view.js" */

const MOST_LISTED = 12;

/**
 * @param {string} title
 * @param {[Child[], string][]} rows
 */
function figures(title, rows) {
  const lines = rows.map(([words, figure]) => make("tr", "", make("td", "", ...words), make("td", "r", figure)));
  return rows.length > 0 && make("table", "", make("caption", "", title), ...lines);
}

/**
 * @param {Run} run
 * @param {number | null} label
 */
function fullName(run, label) {
  return label !== null && run.short_texts[label] ? [make("h3", "", "Its whole name"), make("p", "", run.texts[label])] : [];
}

/**
 * @param {View} view
 * @param {Run} run
 * @param {number} event
 */
function eventLink(view, run, event) {
  const [{ name }, title] = [run.events[event], titleOf(run, event)];
  const text = title === name ? shorten(name, 60) : `${shorten(title, 32)} (${shorten(name, 28)})`;
  return run.homes[event] ? button("link", () => follow(view, run.homes[event]), text) : text;
}

/**
 * @param {View} view
 * @param {Run} run
 * @param {number} event
 * @returns {Child[]}
 */
function describeEvent(view, run, event) {
  const [details, stages] = [run.events[event], stagesOf(run, event)];
  const mention = (/** @type {Mention} */ [words, other]) => [run.texts[words], other !== null && " ", other !== null && eventLink(view, run, other)];
  const holdups = (/** @type {string} */ title, /** @type {Holdup[]} */ all = []) =>
    figures(
      `${title} ${timeText(all.reduce((sum, [, time]) => sum + time, 0), 6)}`,
      all.map(([reason, time, who]) => [[run.texts[reason], ...(who ? [", ", ...mention(who)] : [])], timeText(time, 6)]),
    );
  const list = (/** @type {string} */ title, /** @type {number[]} */ events = []) => {
    const links = events.slice(0, MOST_LISTED).flatMap((other, number) => [number > 0 && ", ", eventLink(view, run, other)]);
    const more = events.length > MOST_LISTED && ` and ${countText(events.length - MOST_LISTED)} more`;
    return events.length > 0 ? [make("h3", "", title), make("p", "", ...links, more)] : [];
  };
  const [names, [start, end]] = [run.texts[details.stage_names].split(","), stages.slice(-2)];
  const twins = view.model.runs.flatMap((other) => {
    const twin = other !== run && twinOf(run, event, other);
    return twin ? [make("h3", "", "In the other run"), make("p", "", eventLink(view, other, twin.layer.events[twin.index]))] : [];
  });
  const isCutShort = run.cut?.[1] === "stopped" && end === null;
  const unreached = run.cut && isCutShort ? `not by ${timeText(run.cut[0] - run.origin, 6)}` : "never";
  return [
    make("h2", "", titleOf(run, event)),
    make("p", "muted", details.label !== undefined && `${details.name}: `, run.texts[details.facts]),
    figures(
      start === null || end === null ? "Stages" : `Stages; it took ${timeText(details.stages.at(-1) ?? 0, 6)}`,
      stages.map((time, stage) => [[names[stage]], time === null ? unreached : timeText(time, 15, Math.max(...stages.map(Number)))]),
    ),
    holdups("It waited for", details.waits),
    holdups("Once started, it got no further for", details.stops),
    holdups("It ran longer than alone by", details.slowdowns),
    details.cause && make("p", "cause", ...mention(details.cause), "."),
    figures("Ticks", (details.ticks ?? []).map((ticks, position) => [[["At its start", "At its end", "Between them"][position]], countText(BigInt(ticks))])),
    ...list("Its peers", peersOf(run, event)),
    ...list("It had to follow", details.prerequisites),
    details.elsewhere && make("p", "", `It had to follow what is not in this page: ${details.elsewhere.slice(0, MOST_LISTED).join(", ")}.`),
    ...list("It was waited for by", dependantsOf(run, event)),
    ...twins,
    ...fullName(run, details.label ?? null),
  ];
}

/**
 * @param {View} view
 * @param {Bar} bar
 * @returns {Child[]}
 */
function describeBar(view, bar) {
  const { layer, index } = bar;
  const [role, { run, lane }] = [view.data.looks[layer.roles[index]].name, layer.row];
  const [start, end] = [startOf(bar), endOf(bar)];
  return [
    make("h2", "", labelOf(layer, index) || role),
    make("p", "muted", `${lane.section}, ${lane.name}: ${role}.`),
    layer.lengths[index] === 0
      ? figures("When", [[["At"], timeText(end)]])
      : figures(`${lane.kind === "loops" ? "This part of it" : "It"} took ${timeText(layer.lengths[index], 6)}`, [[["From"], timeText(start, 15, end)], [["To"], timeText(end)]]),
    layer.events[index] !== NO_EVENT && make("p", "cause", "It waited for ", eventLink(view, run, layer.events[index]), "."),
    ...fullName(run, run.labels[layer.tags[index]]),
  ];
}

/**
 * @param {HTMLElement} panel
 * @param {View} view
 */
export function showDetails(panel, view) {
  const bar = view.chosen;
  if (!bar) {
    const hint = view.data.bin ? "A summary has no single commands to choose." : "Choose a command to see when it ran and why it waited.";
    return fill(panel, [make("p", "muted", hint)]);
  }
  const [run, event, cause] = [bar.layer.row.run, ownEvent(bar.layer, bar.index), causeOf(bar)];
  const said = event === NO_EVENT ? describeBar(view, bar) : describeEvent(view, run, event);
  // They come early, so that they stay under the pointer during a walk.
  const actions = make(
    "div",
    "actions",
    Object.assign(button("", () => follow(view, cause), "Walk back"), { disabled: !cause }),
    Object.assign(button("", () => retrace(view), "Return"), { disabled: view.trail.length === 0 }),
    button("", () => zoomTo(view, bar), "Zoom to it"),
  );
  fill(panel, [actions, run.heading && make("p", "muted", run.heading), ...said]);
}

/**
 * @param {View} view
 * @param {Bar} bar
 */
export function tipText(view, bar) {
  const { layer, index } = bar;
  const [role, length] = [view.data.looks[layer.roles[index]].name, layer.lengths[index]];
  const event = ownEvent(layer, index);
  const name = shorten(labelOf(layer, index) || (event === NO_EVENT ? "" : titleOf(layer.row.run, event)), 160);
  const time = length > 0 ? timeText(length, 4) : `at ${timeText(endOf(bar), 6)}`;
  return (view.data.bin ? `mostly ${name} (${role})` : `${name}\n${role}, ${time}`).trim();
}
