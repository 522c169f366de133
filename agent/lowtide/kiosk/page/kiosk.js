// Shows what the device says to show, and tells it what was touched. The device decides everything.

// The PHQ-8 (Kroenke and others, 2009), which may be reproduced freely.
const PHQ8 = [
  "Little interest or pleasure in doing things",
  "Feeling down, depressed, or hopeless",
  "Trouble falling or staying asleep, or sleeping too much",
  "Feeling tired or having little energy",
  "Poor appetite or overeating",
  "Feeling bad about yourself, or that you are a failure or have let yourself or your family down",
  "Trouble concentrating on things, such as reading the newspaper or watching television",
  "Moving or speaking so slowly that other people could have noticed. Or the opposite: being so fidgety or restless that you have been moving around a lot more than usual",
];
const UNTICK_MS = 45_000;
const CRISIS_MS = 180_000;

const $ = (id) => document.getElementById(id);
const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
const fetchScript = async () => (await fetch("script")).text();
const loaded = await fetchScript();
const script = JSON.parse(loaded);
const voice = new Audio();
let socket, shown, answers, untick;

const send = (action, fields) => socket.send(JSON.stringify({ action, ...fields }));

function connect() {
  socket = new WebSocket(`ws://${location.host}/check-in`);
  // The device may have restarted with other words, and consent must be to the current ones.
  socket.onopen = async () => (await fetchScript()) === loaded || location.reload();
  socket.onmessage = (message) => show(JSON.parse(message.data));
  socket.onclose = (event) => {
    // Should the device fail, someone who needs the crisis contacts keeps them.
    const stranded = shown.crisis && event.code !== 1000;
    show({ screen: stranded ? "fault" : "waiting", crisis: stranded });
    if (stranded) setTimeout(() => location.reload(), CRISIS_MS);
    else setTimeout(connect, event.code === 1000 ? 0 : 2000);
  };
}

function show(state) {
  const moved = state.screen !== shown?.screen || state.index !== shown?.index;
  shown = state;
  $("crisis").hidden = !state.crisis;
  $("stop").disabled = !["question", "phq8"].includes(state.screen);
  $("withdraw").disabled = !state.begun || state.screen === "withdrawn";
  $("next").disabled = !state.listening;
  document.body.classList.toggle("listening", Boolean(state.listening));
  $("pool").style.setProperty("--level", state.level ?? 0);
  $("microphone").classList.toggle("on", Boolean(state.microphone));
  $("microphone").textContent = "microphone" in state ? `The microphone is ${state.microphone ? "on" : "off"}` : "";
  const hearing = state.listening ? "I am listening. Take your time." : "Please wait for the question to end.";
  if ($("hearing").textContent !== hearing) $("hearing").textContent = hearing;
  if (!moved) return;

  voice.pause();
  $("keep").checked = false;
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== state.screen;
  if (state.screen === "question") ask(state.index);
  if (state.screen === "phq8") showItem([]);
  $(state.screen).querySelector("h1").focus({ preventScroll: true });
}

function ask(index) {
  const { text, spoken } = script.questions[index];
  $("question-text").textContent = text;
  $("step").textContent = index < script.planned ? `Question ${index + 1} of ${script.planned}` : "One more question";
  const finished = () => shown.index === index && send("spoken");
  if (!spoken) return finished();
  Object.assign(voice, { src: `questions/${index}`, onended: finished, onerror: finished });
  voice.play().catch(finished);
}

function showItem(given) {
  answers = given;
  if (answers.length === PHQ8.length) return send("phq8", { answers });
  $("item-step").textContent = `Questionnaire: ${answers.length + 1} of ${PHQ8.length}`;
  $("item").textContent = PHQ8[answers.length];
  $("back").disabled = !answers.length;
  $("item").focus({ preventScroll: true });
  send("alive");
}

document.documentElement.lang = script.language;
$("consent-title").textContent = script.consent.title;
$("consent-points").append(...script.consent.points.map((point) => element("li", point)));
$("keeping").hidden = !script.keeping;
$("keeping-text").textContent = script.consent.keeping;
$("closing-text").textContent = script.closing;
$("crisis-title").textContent = script.crisis.title;
$("crisis-text").textContent = script.crisis.text;
for (const { name, how } of script.crisis.contacts) $("crisis-contacts").append(element("dt", name), element("dd", how));

$("agree").onclick = () => send("agree", { keep: $("keep").checked });
// One person's tick must not be waiting there for the next.
$("keep").onchange = () => {
  clearTimeout(untick);
  untick = setTimeout(() => ($("keep").checked = false), UNTICK_MS);
};
for (const action of ["next", "skip", "stop", "withdraw"]) $(action).onclick = () => send(action);
for (const button of document.querySelectorAll(".done")) {
  button.onclick = () => (socket.readyState === WebSocket.OPEN ? send("done") : location.reload());
}
for (const button of $("answers").children) button.onclick = () => showItem([...answers, Number(button.value)]);
$("back").onclick = () => showItem(answers.slice(0, -1));

show({ screen: "waiting" });
connect();
