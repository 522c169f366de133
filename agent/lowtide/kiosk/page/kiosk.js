// Shows what the device says to show, and tells it what was touched. Only unsent answers live here.

const SETTLE_MS = 600; // longer than a double tap
const [RECONNECT_MS, ALIVE_MS] = [1000, 500];
const LAST_SCREENS = ["closing", "ended", "withdrawn", "busy", "fault"];
const OFFLINE = { screen: "offline" };

const $ = (id) => document.getElementById(id);
const all = (selector) => document.querySelectorAll(selector);
const element = (tag, textContent, more) => Object.assign(document.createElement(tag), { textContent }, more);
const voice = new Audio();

let socket, script;
let latest = OFFLINE; // what the device last said
let state = {}; // what is shown
let stranded; // a timer, while the page explains that the device failed
let answers, item, wantsHelp, view, settling, aliveAt;

function send(action, fields) {
  if (socket.readyState === WebSocket.OPEN && !stranded) socket.send(JSON.stringify({ action, step: state.step, ...fields }));
}

function connect() {
  socket = new WebSocket(`ws://${location.host}/check-in`);
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.script) return load(message.script);
    latest = message;
    if (!stranded) show(latest);
  };
  socket.onclose = () => {
    latest = OFFLINE;
    setTimeout(connect, RECONNECT_MS);
    if (!script || stranded) return;
    if (!state.code || state.seconds) return show(latest);
    // The person keeps their code and the crisis contacts, even if the device is back at once.
    stranded = setTimeout(release, 1000 * (script.idle_s + script.warning_s));
    const { screen, visit, code, crisis } = state;
    show({ screen: LAST_SCREENS.includes(screen) ? screen : "fault", visit, code, crisis });
  };
}

function release() {
  stranded = clearTimeout(stranded);
  state = {};
  show(latest);
}

function load(loaded) {
  if (script && script.version !== loaded.version) return location.reload();
  const { language, consent, crisis, questionnaire, keeping } = (script = loaded);
  document.documentElement.lang = language;
  write("consent-title", consent.title);
  $("consent-points").replaceChildren(...consent.points.map((point) => element("li", point)));
  $("keeping").hidden = !keeping;
  write("keeping-text", consent.keeping);
  write("crisis-title", crisis.title);
  write("crisis-text", crisis.text);
  $("crisis-contacts").replaceChildren(...crisis.contacts.map(({ name, how }) => {
    const contact = element("div");
    contact.append(element("dt", name), element("dd", how));
    return contact;
  }));
  write("lead", questionnaire.lead);
  $("answers").replaceChildren(...questionnaire.answers.map((text, value) => element("button", text, { onclick: () => answer(value) })));
}

function show(next) {
  const before = state;
  state = next;
  if (!answers || state.visit !== before.visit) [answers, item, wantsHelp, $("keep").checked] = [[], 0, false, false];
  if (state.step !== before.step) {
    voice.pause();
    if (state.screen === "question") speak(state);
  }
  render();
}

function speak({ index, step }) {
  const finished = () => state.step === step && send("spoken");
  if (!script.questions[index].spoken) return finished();
  Object.assign(voice, { src: `questions/${index}`, onended: finished, onerror: finished });
  voice.play().catch(finished);
}

// A screen reader would read unchanged text again.
function write(target, text = "") {
  const node = typeof target === "string" ? $(target) : target;
  if (node.textContent !== text) node.textContent = text;
}

function render() {
  const { words, questionnaire } = script;
  const { screen, code, listening } = state;
  const away = Boolean(state.seconds); // whoever looks now may be someone else
  const reviewing = screen === "phq8" && item === questionnaire.items.length;
  const section = $(away ? "still-there" : reviewing ? "review" : screen) ?? $("notice");
  const last = LAST_SCREENS.includes(screen);
  const alerted = Boolean(state.crisis) && !away;

  const values = { ...state, number: screen === "phq8" ? item + 1 : state.number };
  for (const node of all("[data-word]")) write(node, words[node.dataset.word].replace(/\{(\w+)\}/g, (_, name) => values[name] ?? ""));
  $("reserved-for").hidden = $("not-me").hidden = !state.subject;
  write("question-text", script.questions[state.index]?.text);
  write("hearing", listening ? words.listening : words.speaking);
  $("next").disabled = !listening;
  $("pool").classList.toggle("listening", Boolean(listening));
  $("pool").style.setProperty("--level", listening ? state.level : 0);
  write("item", questionnaire.items[item]);
  $("back").disabled = !item;
  [...$("answers").children].forEach((button, value) => (button.ariaPressed = answers[item] === value));
  write("notice-title", words[`${screen}_title`]);
  write("notice-text", screen === "closing" ? script.closing : words[`${screen}_text`]);
  $("receipt").hidden = !last || !code || screen === "withdrawn";
  write("code", code ?? "");
  $("finish").hidden = !last;

  $("crisis").hidden = !alerted && !wantsHelp;
  document.querySelector("footer").hidden = false;
  write("help", wantsHelp && !alerted ? words.hide_help : words.help);
  $("help").ariaExpanded = !$("crisis").hidden;
  $("microphone").classList.toggle("on", Boolean(state.microphone));
  write("microphone", state.microphone ? words.microphone_on : words.microphone_off);
  $("stop").disabled = !code || last || away;
  $("withdraw").disabled = !code || screen === "withdrawn" || away || Boolean(stranded);

  const shown = [section.id, screen, state.step, item].join();
  if (shown !== view?.shown || alerted !== view.alerted) settle();
  if (shown !== view?.shown) enter(section);
  view = { shown, alerted };
}

function enter(section) {
  $("given").replaceChildren(...(section.id === "review" ? answers.map(reviewed) : []));
  for (const other of all("section")) other.hidden = other !== section;
  section.querySelector(".text").scrollTop = 0;
  section.querySelector("h1").focus({ preventScroll: true });
}

// The second half of a double tap must not land on whatever has just appeared under the finger.
function settle() {
  document.body.classList.add("settling");
  clearTimeout(settling);
  settling = setTimeout(() => document.body.classList.remove("settling"), SETTLE_MS);
}

function reviewed(value, index) {
  const [row, button] = [element("li"), element("button", "", { onclick: () => turnTo(index) })];
  button.append(element("span", script.questionnaire.items[index]), " ", element("strong", script.questionnaire.answers[value]));
  row.append(button);
  return row;
}

function turnTo(index) {
  item = index;
  render();
}

function answer(value) {
  answers[item] = value;
  turnTo(answers.length === script.questionnaire.items.length ? answers.length : item + 1);
}

function alive() {
  if (performance.now() - aliveAt < ALIVE_MS) return;
  aliveAt = performance.now();
  send("alive");
}

for (const heading of all("h1")) heading.tabIndex = -1;
for (const text of all(".text")) text.tabIndex = 0; // so that a keyboard can scroll it
for (const button of all("[data-send]")) button.onclick = () => send(button.dataset.send);
for (const part of all("section, aside, footer")) {
  for (const type of ["pointerdown", "click", "keydown", "wheel"]) part.addEventListener(type, alive, { passive: true });
}
$("agree").onclick = () => send("agree", { keep: $("keep").checked });
$("back").onclick = () => turnTo(item - 1);
$("send").onclick = () => send("phq8", { answers });
$("finish").onclick = () => (stranded ? release() : send("done"));
$("help").onclick = () => {
  wantsHelp = $("crisis").hidden;
  render();
  settle();
  $("crisis").focus();
};

connect();
