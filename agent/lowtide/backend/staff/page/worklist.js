// The list of sessions: search, filters, pages and exports.

import { ask, desk, request, showSession } from "./desk.js";
import { $, button, fill, h, tag, tell } from "./dom.js";
import { ENDINGS, alertTag, code, disagrees, keyOf, levelTag, needsAttention, phq8Tag, simulated, when, who } from "./words.js";

const TYPING_MS = 250;

let pages = []; // where each page after the first begins
let typing;
const devices = new Set();

export function forgetSearch() {
  pages = [];
  $("filters").reset();
}

function search() {
  const { text, level, device, since, until } = Object.fromEntries(new FormData($("filters")));
  const midnight = (date, days) => {
    const local = new Date(`${date}T00:00`);
    local.setDate(local.getDate() + days);
    return local.getFullYear() >= 2000 ? local.toISOString() : null; // a year is 0002 while it is typed
  };
  return {
    text: text.replace(/[\t\r\n]/g, " ").trim() || null,
    level: level || null,
    device: device || null,
    since: midnight(since, 0),
    until: midnight(until, 1),
  };
}

export async function showWorklist() {
  const query = () => ({ ...search(), after: pages.at(-1) });
  const asked = query();
  const { sessions, next } = await ask("sessions", {}, asked);
  if (JSON.stringify(asked) !== JSON.stringify(query())) return;
  for (const { device } of [...desk.site.devices, ...sessions]) devices.add(device);
  fill("device-filter", h("option", { value: "" }, "All devices"), [...devices].sort().map((name) => h("option", { "data-key": name }, name)));
  fill("sessions", sessions.map(row));
  const filtered = Object.values(asked).some(Boolean);
  fill("nothing", !sessions.length && (filtered
    ? "No session matches. Search takes the start of a subject, or a whole check-in code."
    : "No sessions yet. They appear here as soon as they begin."));
  const turn = (to) => () => {
    pages = to;
    $("list").scrollTo(0, 0);
    desk.refresh();
  };
  fill("pager", (next || pages.length > 0) && [
    button("Newer", turn(pages.slice(0, -1)), { disabled: !pages.length }),
    h("span", { class: "soft" }, `Page ${pages.length + 1}`),
    button("Older", turn([...pages, next]), { disabled: !next }),
  ]);
}

function row(risk) {
  const chosen = desk.place.chosen && keyOf(desk.place.chosen) === keyOf(risk);
  const state = risk.final ? ENDINGS[risk.ended_by] : "In progress";
  const onclick = () => showSession(risk); // the button's click reaches the row too
  return h("tr", { "data-key": keyOf(risk), class: needsAttention(risk) && "attention", "aria-current": chosen ? "true" : null, onclick },
    h("td", {}, button(who(risk), null, { class: "link" }),
      h("small", {}, [risk.subject && code(risk.session), risk.device].filter(Boolean).join(" · "))),
    h("td", {}, when(risk.started), state && h("small", {}, state)),
    h("td", {}, levelTag(risk), alertTag(risk), disagrees(risk) && tag("doubt", "PHQ-8 disagrees"), simulated(risk)),
    h("td", { class: "phq8" }, phq8Tag(risk)));
}

async function download({ currentTarget: pressed }) {
  const format = pressed.dataset.export;
  pressed.disabled = true;
  try {
    const response = await request("api/export", { query: { format }, body: search(), patient: true });
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: response.headers.get("Content-Disposition").match(/filename="(.*)"/)[1] }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    tell("Nothing was exported", error.message);
  }
  pressed.disabled = false;
}

$("filters").onsubmit = (event) => event.preventDefault();
$("filters").oninput = () => {
  pages = [];
  clearTimeout(typing);
  typing = setTimeout(desk.refresh, TYPING_MS);
};
for (const node of document.querySelectorAll("[data-export]")) node.onclick = download;
