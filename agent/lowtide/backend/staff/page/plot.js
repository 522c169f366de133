// Scores over the bands that give them their meaning.

import { h } from "./dom.js";
import { PHQ8_CUT_OFF, day } from "./words.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [28, 392, 18, 148];
const MOST_DATES = 4;

const y = (share) => BOTTOM - (BOTTOM - TOP) * share;
const text = (x, y, words, anchor = "start") => h("text", { x, y, "text-anchor": anchor }, words);
const levels = ([lower, elevated]) => [["lower", 0, lower], ["indeterminate", lower, elevated], ["elevated", elevated, 1]];
const bands = (parts, left = LEFT, right = RIGHT) => parts.map(([kind, from, to]) =>
  h("rect", { class: kind, x: left, width: right - left, y: y(to), height: Math.max(0, y(from) - y(to)) }));
const names = (parts) => parts.map(([kind, , to, name = kind]) => text(LEFT + 5, y(to) + 13, name));
const curve = (points, r) => [h("polyline", { points: points.join(" ") }), points.map(([cx, cy]) => h("circle", { cx, cy, r }))];
const chart = (label, ticks, ...parts) => h("svg", { viewBox: "0 0 400 170", role: "img", "aria-label": label },
  parts, ticks.map((tick) => text(LEFT - 5, y(tick / ticks.at(-1)) + 4, tick, "end")));

export function plotSession(points, thresholds) {
  const seconds = Math.max(30, ...points.map((point) => point.speech_s));
  const scored = points.filter((point) => point.score !== null);
  return chart(`The score over ${Math.round(seconds)} seconds of speech`, [0, 0.5, 1],
    bands(levels(thresholds)), names(levels(thresholds)),
    text(RIGHT, BOTTOM + 16, `${Math.round(seconds)} s of speech`, "end"),
    curve(scored.map((point) => [LEFT + ((RIGHT - LEFT) * point.speech_s) / seconds, y(point.score)]), 2.5));
}

// Visits are evenly spaced, so that two on one day can be told apart.
function byVisit(visits) {
  const edge = (index) => LEFT + ((RIGHT - LEFT) * index) / visits.length;
  const step = Math.ceil(visits.length / MOST_DATES);
  const anchor = (x) => (x < LEFT + 30 ? "start" : x > RIGHT - 30 ? "end" : "middle");
  return {
    edge,
    dates: visits.map((visit, index) => index % step === 0 && text(edge(index + 0.5), BOTTOM + 16, day(visit.started), anchor(edge(index + 0.5)))),
    points: (share, from = 0, to = visits.length) => visits.flatMap((visit, index) =>
      (index >= from && index < to && share(visit) !== null ? [[edge(index + 0.5), y(share(visit))]] : [])),
  };
}

// Each model has its own bands, and no line joins the scores of two.
export function plotVisits(visits) {
  const { edge, dates, points } = byVisit(visits);
  const starts = [...visits.keys()].filter((index) => visits[index].model.id !== visits[index - 1]?.model.id);
  const runs = starts.map((from, index) => [from, starts[index + 1] ?? visits.length]);
  return chart("The score at each visit. The table below has the values.", [0, 0.5, 1],
    runs.map(([from, to]) => bands(levels(visits[from].model.thresholds), edge(from), edge(to))),
    names(levels(visits[0].model.thresholds)), dates,
    starts.slice(1).map((from) => h("line", { class: "change", x1: edge(from), x2: edge(from), y1: TOP - 2, y2: BOTTOM })),
    starts.length > 1 && text(Math.min(edge(starts.at(-1)), RIGHT - 40), TOP - 6, "New model", "middle"),
    runs.map((run) => curve(points((visit) => visit.score, ...run), 4)));
}

export function plotPhq8(visits) {
  const { dates, points } = byVisit(visits);
  const parts = [["lower", 0, PHQ8_CUT_OFF / 24, "mild or less"], ["elevated", PHQ8_CUT_OFF / 24, 1, "moderate or more"]];
  return chart("The PHQ-8 at each visit. The table below has the values.", [0, PHQ8_CUT_OFF, 24],
    bands(parts), names(parts), dates, curve(points((visit) => (visit.phq8 === null ? null : visit.phq8 / 24)), 4));
}
