// Talking to the server. URLs are relative, so the page works under any prefix.

const TOKEN = `tercet-token:${location.pathname}`;

/** Fires "unauthorized", "offline" and "online". */
export const connection = new EventTarget();
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

class Refusal extends Error {}

function unreachable(error) {
  if (error.name === "AbortError") throw error;
  connection.dispatchEvent(new Event("offline"));
  throw new Error("The server cannot be reached.");
}

/** A connection can also drop between a reply's headers and the end of its body. */
const bodyOf = (response) => response.json().catch(unreachable);

async function request(path, query, options) {
  const given = Object.entries(query ?? {}).filter(([, value]) => value != null && value !== "");
  const token = sessionStorage.getItem(TOKEN);
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const url = `${path}?${new URLSearchParams(given)}`;
  const response = await fetch(url, { ...options, headers }).catch(unreachable);
  connection.dispatchEvent(new Event("online"));
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const refusal = new Refusal(body?.error?.message ?? `The server replied ${response.status}.`);
  if (response.status === 401) connection.dispatchEvent(new Event("unauthorized"));
  throw refusal;
}

export const isRefusal = (error) => error instanceof Refusal;

export async function get(path, query, signal) {
  return bodyOf(await request(path, query, { signal }));
}

/** An object from values that are JSON text already. Parsing them would round large integers. */
export function jsonObject(members) {
  const given = Object.entries(members).filter(([, text]) => text !== undefined);
  return `{${given.map(([name, text]) => `${JSON.stringify(name)}: ${text}`).join(", ")}}`;
}

export async function act(run, action, members = {}) {
  const options = { method: "POST", body: jsonObject(members) };
  return bodyOf(await request(`runs/-/${action}`, { run }, options));
}

/** Integers too large for JavaScript keep their digits, where the browser can do that. */
function parseEvent(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  const exact = (key, value, { source }) =>
    /^-?\d{16,}$/.test(source) ? JSON.rawJSON(source) : value;
  const event = JSON.parse(text, exact);
  return { ...event, cursor: event.cursor?.rawJSON ?? event.cursor };
}

/** Pass a run's events to `take`, in batches. `EventSource` could not send the token. */
export async function readEvents(run, after, signal, take) {
  const response = await request("runs/-/events", { run, after }, { signal });
  if (response.status === 204) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = part.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    const data = lines.filter((line) => line.startsWith("data: "));
    take(data.map((line) => parseEvent(line.slice(6))).filter((event) => event.kind));
  }
}

/**
 * Call `work` until `signal` aborts, while the tab is visible. It returns the milliseconds to rest.
 * The function that this returns cuts a rest short.
 */
export function repeat(signal, work) {
  let wanted = false;
  let wake = () => {};
  const hurry = () => {
    wanted = true;
    wake();
  };
  document.addEventListener("visibilitychange", hurry, { signal });
  (async () => {
    while (!signal.aborted) {
      wanted = false;
      const began = performance.now();
      const rest = document.hidden ? 1000 : await work();
      // However often it is hurried, it pauses for about as long as the work took.
      const pause = Math.min(1000, Math.max(100, performance.now() - began));
      await new Promise((done) => setTimeout(done, pause));
      if (!wanted) await new Promise((done) => setTimeout((wake = done), rest));
    }
  })();
  return hurry;
}
