// Whatever a device sent reaches the page through `h`, as text and never as markup.

import { plot } from "./plot.js";

const LEVELS = { lower: "Lower", indeterminate: "Indeterminate", elevated: "Elevated", unassessed: "Not assessed" };
const REASONS = {
  too_little_speech: "The person said too little.",
  off_topic: "The person did not talk about how they feel.",
  unsupported_language: "The person spoke a language that the model does not know.",
  poor_audio: "The sound was muted, distorted or drowned by noise.",
  several_speakers: "More than one person was talking.",
  withdrawn: "The person withdrew, and the results are erased.",
  audio_lost: "Some of the sound was lost.",
  interrupted: "The device stopped before the session ended.",
};
const ENDINGS = { withdrawn: "Withdrawn", crash: "Interrupted", fault: "Device fault", shutdown: "Shut down" };
const MISSING = { self_harm: "Raises no self-harm alerts.", relevance: "Scores small talk too." };
const GAPS = {
  queue_dropped: "The broker dropped the collector's queue.",
  new_client_id: "The collector has a new id, and does not get the queue of its old one.",
};
const SILENT_MS = 180_000; // a device reports every minute
const SLIP_MS = 700;
const MOST_DEVICES = 50;

const $ = (id) => document.getElementById(id);
const when = (time) => new Date(time).toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const tag = (kind, text) => h("span", { className: `tag ${kind}` }, text);
const simulated = (message) => message.simulated && tag("", "Simulated");
const list = (value) => (Array.isArray(value) ? value : []);
const withdrawing = new Set();
let chosen;
let acknowledgedAt = -SLIP_MS;

function h(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

// Rows that have not changed are left alone, so that focus and clicks survive each refresh.
function fill(id, nodes) {
  const [parent, fresh] = [$(id), nodes.filter(Boolean)];
  fresh.forEach((node, index) => {
    const old = parent.children[index];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.children.length > fresh.length) parent.lastChild.remove();
}

const ask = (path, query, options) =>
  fetch(`${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(10_000), ...options });
const post = (path, query, body) => ask(path, query, { method: "POST", headers: { "X-Lowtide": "1" }, body });

function choose({ device, session }) {
  chosen = { device, session };
  refresh();
}

function alertRow(alert) {
  const { device, event_id } = alert;
  const acknowledge = () => {
    if (performance.now() - acknowledgedAt < SLIP_MS) return; // the next alert has just moved under the pointer
    acknowledgedAt = performance.now();
    post("api/acknowledge", { device, event_id }).then(refresh);
  };
  return h("li", { title: `Alert ${event_id}` },
    h("strong", {}, alert.simulated ? "Simulated alert" : "Possible self-harm"),
    h("span", {}, `${alert.subject ?? "Someone"} at ${device}, ${when(alert.time)}. Please check on this person.`),
    h("button", { onclick: () => choose(alert) }, "Show session"),
    h("button", { onclick: acknowledge }, "Acknowledge"));
}

function gapRow({ id, cause, since, until }) {
  const text = since
    ? `Alerts and results from about ${when(since)} to ${when(until)} may be missing. ${GAPS[cause]} Please check on the people who used a device in that gap.`
    : `This database is new. Alerts and results from before ${when(until)} are not in it. If it replaces another, tell whoever runs the collector.`;
  return h("li", { title: `Gap ${id}` },
    h("span", {}, text),
    h("button", { onclick: () => post("api/acknowledge-gap", { id }).then(refresh) }, "Noted"));
}

function showAlerts(newestFirst, open) {
  const [real, unreal] = [false, true].map((kind) => newestFirst.filter((alert) => Boolean(alert.simulated) === kind));
  const [newest] = [...real, ...unreal];
  document.title = open ? `(${open}) Alert: Lowtide` : "Lowtide";
  // The list scrolls and this line does not, so no alert arrives unseen.
  $("waiting").hidden = open < 2;
  $("waiting").textContent = newest ? `${open} alerts are waiting. The newest is from ${newest.device}, ${when(newest.time)}.` : "";
  const more = open - newestFirst.length;
  // Oldest first: a new alert must not slide under the finger that is acknowledging another.
  const rows = [...real.reverse(), ...unreal.reverse()].map(alertRow);
  fill("alerts", [...rows, more > 0 && h("li", {}, `${more} older alerts are also waiting.`)]);
}

function sessionRow(risk) {
  const current = risk.device === chosen?.device && risk.session === chosen?.session;
  const cells = [
    [when(risk.time)],
    [h("button", { className: "link", title: risk.session, onclick: () => choose(risk) }, risk.subject ?? `Session ${risk.session.slice(0, 8)}`)],
    [risk.device, " ", simulated(risk)],
    [tag(risk.level, LEVELS[risk.level]), risk.alerts > 0 && tag("trouble", "Alert")],
    [risk.phq8],
    [risk.final ? (ENDINGS[risk.ended_by] ?? "Finished") : "In progress"],
  ];
  return h("tr", { className: current ? "chosen" : "" }, ...cells.map((cell) => h("td", {}, ...cell)));
}

async function withdraw({ device, session, subject, time }) {
  const whose = `${subject ?? `session ${session.slice(0, 8)}`} at ${device}, ${when(time)}`;
  if (!confirm(`Erase the results of ${whose} for good, here and on the device? Do this when the person asks.`)) return;
  const response = await post("api/withdraw", { device, session }).catch(() => null);
  if (response?.ok) withdrawing.add(session);
  else alert("The request did not get through, and nothing was erased. Try again.");
  refresh();
}

function detail({ risk, points }) {
  if (!risk) return [h("h2", {}, "Session"), h("p", { className: "soft" }, "No result has arrived yet.")];
  const { id, thresholds, validated_on } = risk.model;
  return [
    h("h2", {}, `${risk.subject ?? "Unidentified person"} at ${risk.device}`),
    h("p", {}, tag(risk.level, LEVELS[risk.level]), simulated(risk),
      risk.score !== null && `Score ${risk.score.toFixed(2)}, `, `${Math.round(risk.speech_s)} s of speech.`,
      risk.phq8 !== null && ` Own PHQ-8 answers: ${risk.phq8} of 24.`),
    ...risk.reasons.map((reason) => h("p", {}, REASONS[reason])),
    points.length > 0 && plot(points, thresholds),
    validated_on
      ? h("p", { className: "well" }, `Validated on ${validated_on}.`)
      : h("p", { className: "doubt" }, "This model is not validated on any population. Its score is not a probability."),
    h("small", {}, `Model ${id}. Session ${risk.session}.`),
    ...(risk.ended_by === "withdrawn" ? [] : [
      h("button", { title: `Session ${risk.session} at ${risk.device}`, onclick: () => withdraw(risk) }, "Withdraw and erase"),
      withdrawing.has(risk.session) && h("p", { className: "doubt" }, "Not erased yet: the device has not answered. If it is offline, ask again when it is back."),
    ]),
  ];
}

function health(status, now) {
  const silent = !status.simulated && status.state !== "offline" && new Date(now) - new Date(status.received) > SILENT_MS;
  const notes = [
    status.fault,
    ...list(status.warnings),
    silent && `Not heard from since ${when(status.received)}.`,
    status.outbox_depth > 10 && `${status.outbox_depth} messages wait on the device.`,
    ...list(status.missing_safeguards).map((name) => MISSING[name]),
  ].filter((note) => note && typeof note === "string");
  const kind = ["fault", "offline"].includes(status.state) ? "trouble" : notes.length ? "doubt" : "well";
  return { status, notes, kind };
}

function showDevices(statuses, now) {
  const all = statuses.map((status) => health(status, now));
  const [unwell, well] = [all.filter(({ kind }) => kind !== "well"), all.filter(({ kind }) => kind === "well")];
  const shown = [...unwell, ...well.slice(0, Math.max(0, MOST_DEVICES - unwell.length))];
  $("fleet").textContent = `${well.length} of ${all.length} are well.` + (shown.length < all.length ? ` The first ${shown.length} are shown.` : "");
  fill("devices", shown.map(({ status, notes, kind }) =>
    h("tr", {}, h("td", {}, status.device), h("td", {}, tag(kind, status.state), simulated(status), notes.join(" ")))));
}

async function refresh() {
  try {
    const response = await ask("api/overview");
    $("login").hidden = response.status !== 401;
    $("desk").hidden = response.status === 401;
    if (response.status === 401) return void (document.title = "Signed out: Lowtide");
    if (!response.ok) throw new Error(response.statusText);
    const { now, connected, alerts, open_alerts, acknowledged, gaps, sessions, devices, set_aside } = await response.json();
    if (!chosen && sessions.length) chosen = { device: sessions[0].device, session: sessions[0].session };
    $("deaf").hidden = connected;
    fill("gaps", gaps.map(gapRow));
    showAlerts(alerts, open_alerts);
    fill("sessions", sessions.map(sessionRow));
    showDevices(devices, now);
    if (set_aside) $("fleet").append(` Malformed messages set aside: ${set_aside}.`);
    fill("acknowledged", acknowledged.length
      ? acknowledged.map(({ subject, device, acknowledgement }) => {
        const [time, ...name] = acknowledgement.split(" ");
        return h("li", {}, `${subject ?? "Someone"} at ${device}: ${name.join(" ")}, ${when(time)}`);
      })
      : [h("li", { className: "soft" }, "None yet.")]);
    const asked = chosen;
    const session = asked ? await (await ask("api/session", asked)).json() : {};
    if (asked === chosen) fill("detail", detail(session));
    $("stale").hidden = true;
  } catch {
    $("stale").hidden = false;
  }
}

$("login").onsubmit = async (event) => {
  event.preventDefault();
  const response = await post("login", {}, JSON.stringify(Object.fromEntries(new FormData(event.target))));
  $("refusal").textContent = response.ok ? "" : (await response.json()).detail;
  event.target.password.value = "";
  refresh();
};
$("logout").onclick = () => post("logout").then(() => location.reload());

for (;;) {
  await refresh();
  await new Promise((wake) => setTimeout(wake, 1000));
}
