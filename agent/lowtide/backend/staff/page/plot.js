// A session's score against the seconds spoken, over the bands of its three levels.

const [LEFT, RIGHT, TOP, BOTTOM] = [30, 430, 6, 166];

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function plot(points, [lower, elevated]) {
  const seconds = Math.max(30, ...points.map((point) => point.speech_s));
  const x = (s) => LEFT + ((RIGHT - LEFT) * s) / seconds;
  const y = (score) => BOTTOM - (BOTTOM - TOP) * score;
  const scored = points.filter((point) => point.score !== null).map((point) => [x(point.speech_s), y(point.score)]);
  const bands = [["lower", 0, lower], ["indeterminate", lower, elevated], ["elevated", elevated, 1]];
  return shape(
    "svg",
    { viewBox: "0 0 440 186", role: "img", "aria-label": `The score over ${Math.round(seconds)} seconds of speech` },
    ...bands.flatMap(([level, from, to]) => [
      shape("rect", { class: level, x: LEFT, width: RIGHT - LEFT, y: y(to), height: Math.max(0, y(from) - y(to)) }),
      shape("text", { x: LEFT + 5, y: y((from + to) / 2) + 4 }, level),
    ]),
    ...[0, 0.5, 1].map((score) => shape("text", { x: LEFT - 5, y: y(score) + 4, "text-anchor": "end" }, score)),
    shape("text", { x: LEFT, y: 182 }, "0"),
    shape("text", { x: RIGHT, y: 182, "text-anchor": "end" }, `${Math.round(seconds)} s of speech`),
    shape("polyline", { points: scored.join(" ") }),
    ...scored.map(([cx, cy]) => shape("circle", { cx, cy, r: 2.5 })),
  );
}
