// The strip above every view: open alerts, and anything that could keep an alert from arriving.

import { act, desk, showSession } from "./desk.js";
import { $, button, card, fill, h, tag } from "./dom.js";
import { acknowledgedBy, simulated, when, who } from "./words.js";

const GAPS = {
  queue_dropped: "The broker dropped the collector's queue.",
  new_client_id: "The collector has a new id, and does not get the queue of its old one.",
};
const LINGER_MS = 4000;
const SETTLE_MS = 1000;

const shown = new Map(); // by key: the alert, and when it was last seen open
const movedAt = new WeakMap(); // by Acknowledge button
const keyOf = ({ device, event_id }) => `${device}/${event_id}`;
const settling = (node) => performance.now() - movedAt.get(node) < SETTLE_MS;
const buttons = () => [...$("alerts").querySelectorAll(".open .acknowledge")];

export const forgetAlerts = () => shown.clear();

export function showUrgent(faults) {
  const top = (node) => node.getBoundingClientRect().top;
  const before = new Map(buttons().map((node) => [node, top(node)]));
  fill("banners", banners(faults));
  if (desk.site) showAlerts(desk.site);
  // A button that has just appeared or moved may be under a finger that was aimed at another.
  for (const node of buttons()) {
    if (before.get(node) !== top(node)) movedAt.set(node, performance.now());
    if (!settling(node)) continue;
    node.ariaDisabled = "true";
    setTimeout(() => settling(node) || (node.ariaDisabled = null), SETTLE_MS + 10);
  }
}

function banners({ site: fault, view }) {
  const banner = (key, text, action) => h("p", { "data-key": key }, h("span", {}, text), action);
  const { connected = true, storing = true, ringing = true, notifiers = [], gaps = [] } = desk.site ?? {};
  const stale = "What this page shows is out of date, and new alerts will not appear.";
  return [
    fault && banner("fault", fault.status === 503 ? `${fault.message} ${stale}` : `This page has lost the collector. ${stale}`),
    !fault && !connected && banner("broker", "The collector has lost the broker. No alert or result arrives until it is back."),
    !fault && !storing && banner("database", "The collector cannot write to its database. New alerts and results wait, and do not appear here. Tell whoever runs it."),
    !fault && storing && !ringing && banner("ringing", "The collector cannot ring for alerts, because its database fails. Watch this page, and tell whoever runs it."),
    !fault && view && view.status !== 401 && banner("view", `The view below is out of date. ${view.message}`),
    notifiers.filter((notifier) => notifier.fault).map(({ name, tried, fault }) =>
      banner(name, `Notifier ${name} failed (${when(tried)}), so staff may not be rung for an alert. Watch this page. ${fault}`)),
    gaps.map(({ id, cause, since, until }) => banner(id, since
      ? `Alerts and results from about ${when(since)} to ${when(until)} may be missing. ${GAPS[cause]} Please check on the people who used a device in that gap.`
      : `This database is new. Alerts and results from before it began (${when(until)}) are not in it. If it replaces another, tell whoever runs the collector.`,
    button("Noted", () => act("acknowledge-gap", { id })))),
  ];
}

function showAlerts({ alerts, open_alerts, acknowledged }) {
  const [now, open] = [performance.now(), new Set(alerts.map(keyOf))];
  const pointedAt = matchMedia("(hover: hover)").matches && $("alerts").matches(":hover");
  for (const alert of alerts) shown.set(keyOf(alert), { alert, seen: now });
  for (const alert of acknowledged) if (shown.has(keyOf(alert))) shown.get(keyOf(alert)).alert = alert;
  // An acknowledged alert holds its place for a while, so that a late click on it does nothing.
  for (const [key, { seen }] of shown) if (now - seen > LINGER_MS && !pointedAt) shown.delete(key);
  const order = (alert) => `${Number(Boolean(alert.simulated))} ${alert.received} ${alert.time} ${alert.event_id}`;
  const rows = [...shown.values()].map(({ alert }) => alert).sort((a, b) => (order(a) < order(b) ? -1 : 1));
  const more = open_alerts - alerts.length;
  fill("alerts", rows.map((alert) => alertRow(alert, open.has(keyOf(alert)))),
    more > 0 && h("li", { class: "open" }, `${more} older alerts are also waiting.`));
  // The list scrolls and this line does not, so no alert arrives unseen.
  const newest = alerts.find((alert) => !alert.simulated) ?? alerts[0];
  fill("waiting", rows.length > 1 && (open_alerts
    ? `${open_alerts} ${open_alerts > 1 ? "alerts are" : "alert is"} waiting. The newest is from ${newest.device}. ${when(newest.time)}.`
    : "No alert is waiting."));
  document.title = open_alerts ? `(${open_alerts}) Alert: Lowtide` : "Lowtide";
}

const headline = (alert) => (alert.malformed ? "Unreadable alert" : alert.simulated ? "Simulated alert" : "Possible self-harm");

function alertRow(alert, open) {
  const { device, event_id } = alert;
  const acknowledge = ({ currentTarget }) => settling(currentTarget) || act("acknowledge", { device, event_id });
  const advice = alert.malformed ? "It may be about self-harm. Please check who was there."
    : alert.simulated ? "Nobody needs help." : "Please check on this person.";
  return h("li", { "data-key": keyOf(alert), class: open && "open" },
    h("p", {}, h("strong", {}, `${headline(alert)}: ${who(alert)}`), ` at ${device}. ${when(alert.time)}. `,
      open ? advice : alert.acknowledged && acknowledgedBy(alert)),
    h("span", { class: "buttons" },
      alert.session && button("Show session", () => showSession(alert)),
      button(open ? "Acknowledge" : "Acknowledged", acknowledge, { class: "acknowledge", disabled: !open })));
}

// In a session's panel and in the history.
export function pastAlert(alert, title) {
  const { device, event_id } = alert;
  return h("li", { "data-key": keyOf(alert) },
    h("p", {}, title, h("small", {}, `${when(alert.time)}. `, alert.acknowledged && acknowledgedBy(alert))),
    alert.acknowledged ? button("Reopen", () => act("reopen", { device, event_id })) : tag("alarm", "Not acknowledged"));
}

export function showHistory() {
  const title = (alert) => [
    alert.session ? button(who(alert), () => showSession(alert), { class: "link" }) : who(alert),
    ` at ${alert.device} `, alert.malformed && tag("doubt", "Unreadable"), simulated(alert),
  ];
  const rows = desk.site.acknowledged.map((alert) => pastAlert(alert, title(alert)));
  fill("history", card("Acknowledged alerts", rows.length
    ? [h("p", { class: "soft" }, "The latest are here. Older ones are with their sessions."), h("ul", { class: "items" }, rows)]
    : h("p", { class: "empty" }, "None yet.")));
}
