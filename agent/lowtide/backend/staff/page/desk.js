// What all parts of the page share: where the user is, and the line to the collector.

import { tell } from "./dom.js";

const OUT = "out";
const START = { view: "worklist" };

export const desk = { site: null, place: START, refresh: () => {} };

// The place is kept out of the URL, so that the browser's list of visited pages says nothing.
export function go(place) {
  history.pushState(place, "");
  arrive(place);
}

export function arrive(place) {
  desk.place = place ?? START;
  desk.refresh();
}

export const showSession = ({ device, session }) => go({ view: "worklist", chosen: { device, session } });

const half = () => document.cookie.match(/lowtide_desk=([^;]*)/)?.[1] ?? "";
export const signedOut = () => half() === OUT;

// Spoiling the cookie signs this browser out, whether or not the collector hears of it.
export function signOut() {
  const body = { half: half() };
  document.cookie = `lowtide_desk=${OUT}; path=/; max-age=86400; samesite=strict`;
  return request("logout", { body });
}

export async function request(path, { query = {}, body, patient } = {}) {
  const options = body && { method: "POST", headers: { "X-Lowtide": "1" }, body: JSON.stringify(body) };
  const signal = patient ? null : AbortSignal.timeout(10_000);
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { signal, ...options }).catch(() => {
    throw new Error("The collector did not answer.");
  });
  if (response.ok) return response;
  const { detail = "The collector did not answer." } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail), { status: response.status });
}

export async function ask(path, query, body) {
  const response = await request(`api/${path}`, { query, body });
  const answer = response.status === 204 ? null : await response.json();
  if (signedOut()) throw Object.assign(new Error("Sign in first."), { status: 401 });
  return answer;
}

export const post = (path, query, body = {}) => ask(path, query, body).finally(() => desk.refresh());

// For a button outside a dialog: a failure must not pass for success.
export const act = (path, query) =>
  post(path, query).catch((error) => [401, 409].includes(error.status) || tell("That did not work", `${error.message} Try again.`));
