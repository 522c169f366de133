// The devices and the notifiers: whether they work, and readying a kiosk for a person.

import { ask, desk, post, request } from "./desk.js";
import { button, card, dialog, field, fill, h, note, tag } from "./dom.js";
import { count, simulated, when } from "./words.js";

const MISSING = { self_harm: "Raises no self-harm alerts.", relevance: "Scores small talk too." };
const STATES = { idle: "Free", listening: "In use", paused: "Paused", fault: "Fault", offline: "Offline" };
const SILENT_MS = 180_000; // a device reports every minute
const [REPLY_MS, POLL_MS] = [10_000, 250];

const list = (value) => (Array.isArray(value) ? value : []);

export function health(status) {
  const { now, erasing } = desk.site;
  const silent = !status.simulated && status.state !== "offline" && new Date(now) - new Date(status.received) > SILENT_MS;
  const notes = [
    status.fault,
    ...list(status.warnings),
    silent && `Last heard from: ${when(status.received)}.`,
    status.outbox_depth > 10 && `${status.outbox_depth} messages wait on the device.`,
    erasing[status.device] > 0 && `It has yet to erase ${count(erasing[status.device], "session")}.`,
    ...list(status.missing_safeguards).map((name) => MISSING[name]),
  ].filter((text) => text && typeof text === "string");
  const kind = ["fault", "offline"].includes(status.state) ? "trouble" : notes.length ? "doubt" : "well";
  return { status, notes, kind };
}

export function showDevices() {
  const { devices, notifiers, set_aside } = desk.site;
  const all = devices.map(health); // by name, so that no button moves when a state changes
  fill("devices",
    card("Devices",
      h("p", { class: "soft" }, `${all.filter(({ kind }) => kind === "well").length} of ${all.length} are well.`),
      h("ul", { class: "items" }, all.map(({ status, notes, kind }) => h("li", { "data-key": status.device },
        h("p", {}, h("strong", {}, status.device), " ", tag(kind, STATES[status.state]), simulated(status), h("small", {}, notes.join(" "))),
        button("Ready for a person", () => ready(status.device), { disabled: status.state === "offline" || status.simulated === true })))),
      set_aside > 0 && note("doubt", `${count(set_aside, "message")} could not be read. Tell whoever runs the collector.`)),
    card("Who is rung for an alert", notifiers.length
      ? [h("ul", { class: "items" }, notifiers.map(({ name, tried, fault }) => h("li", {},
        h("p", {}, h("strong", {}, `Notifier ${name}`), h("small", {}, tried && `${when(tried)}. `, fault)),
        tried ? tag(fault ? "trouble" : "well", fault ? "Failed" : "Delivered") : tag("", "Not tried yet")))),
      button("Send a test", test)]
      : note("doubt", "Nobody. Alerts show only on this page. Whoever runs the collector can add a notifier.")));
}

function ready(device) {
  const content = [
    field("Subject", { name: "subject", maxlength: 128, autocomplete: "off", pattern: ".*\\S.*" }),
    h("p", { class: "soft" }, "Use the same pseudonym at each visit, not a name. The next check-in at this kiosk is filed under it."),
  ];
  dialog(`Ready ${device}`, content, "Ready the kiosk", async ({ subject }) => {
    const { id, expires } = await post("ready", { device }, { subject: subject.trim() });
    for (let waited = 0; waited < REPLY_MS; waited += POLL_MS) {
      await new Promise((wake) => setTimeout(wake, POLL_MS));
      const { reply } = await ask("command", { id });
      if (reply?.ok) return note("well", `${device} is ready for ${subject}. If unused, this lapses: ${when(expires)}.`);
      if (reply) throw new Error(`${device} refused. ${reply.detail ?? ""}`);
    }
    throw new Error(`${device} did not answer. Look at its screen before anyone uses it.`);
  });
}

function test() {
  dialog("Send a test?", h("p", {}, "Everyone who is rung for an alert gets it."), "Send", async () => {
    const faults = await (await request("api/test-notifiers", { body: {}, patient: true })).json();
    return Object.entries(faults).map(([name, fault]) => note(fault ? "trouble" : "well", `Notifier ${name}: ${fault ?? "delivered."}`));
  });
}
