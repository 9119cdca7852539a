// Talking to the server. URLs are relative, so the page works under any prefix.

const TOKEN = `tercet-token:${location.pathname}`;
/** Statuses that say nothing about the request itself: the store, or a proxy's server, is away. */
const UNAVAILABLE = [502, 503, 504];

/** Fires "unauthorized", and "trouble", whose `detail` says why reads fail, or is null again. */
export const connection = new EventTarget();
/** By read that is being tried again, why it failed. */
const failing = new Map();

/** The server has answered, and said no. `type` is its name for the error. */
class Refusal extends Error {
  constructor(status, { type, message } = {}) {
    super(message ?? `The server replied ${status}.`);
    Object.assign(this, { status, type });
  }
}

/** No answer came, so the request may or may not have been carried out. */
class NoReply extends Error {}

export const isRefusal = (error) => error instanceof Refusal;

const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

function lost(error) {
  throw error.name === "AbortError" ? error : new NoReply("The server cannot be reached.");
}

/** A connection can also drop between a reply's headers and the end of its body. */
const bodyOf = (response) => response.json().catch(lost);

async function request(path, query, options, token = sessionStorage.getItem(TOKEN)) {
  const given = Object.entries(query ?? {}).filter(([, value]) => value != null && value !== "");
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const url = `${path}?${new URLSearchParams(given)}`;
  const response = await fetch(url, { ...options, headers }).catch(lost);
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const refusal = new Refusal(response.status, body?.error);
  if (response.status === 401 && token === sessionStorage.getItem(TOKEN))
    connection.dispatchEvent(new Event("unauthorized"));
  const isAway = UNAVAILABLE.includes(response.status) && refusal.type !== "Timeout";
  throw isAway ? new NoReply(refusal.message) : refusal;
}

/** Use this token from now on. Throws if the server does not take it. */
export async function signIn(token) {
  await request("workflows", null, null, token).catch((error) => {
    throw error.status === 401 ? new Error("That is not this server's token.") : error;
  });
  sessionStorage.setItem(TOKEN, token);
}

function report(read, why) {
  if (why) failing.set(read, why);
  else if (!failing.delete(read)) return;
  connection.dispatchEvent(new CustomEvent("trouble", { detail: failing.values().next().value }));
}

/** Call `read` until the server answers it, and meanwhile have the page say that it is behind. */
async function persist(read) {
  try {
    for (let rest = 250; ; rest = Math.min(2 * rest, 2000)) {
      try {
        return await read();
      } catch (error) {
        if (!(error instanceof NoReply || error.status === 401)) throw error;
        report(read, error instanceof NoReply ? error.message : "The server needs a token.");
      }
      await pause(rest);
    }
  } finally {
    report(read, null);
  }
}

/** Read a route. It throws only a refusal, or when `signal` aborts. */
export function get(path, query, signal) {
  return persist(async () => {
    const limits = [AbortSignal.timeout(60000), signal].filter(Boolean);
    return bodyOf(await request(path, query, { signal: AbortSignal.any(limits) }));
  });
}

/** An object from values that are JSON text already. Parsing them would round large integers. */
export function jsonObject(members) {
  const given = Object.entries(members).filter(([, text]) => text !== undefined);
  return `{${given.map(([name, text]) => `${JSON.stringify(name)}: ${text}`).join(", ")}}`;
}

/** Post to a route, once. The values of `members` are JSON text. */
export async function post(path, query, members = {}) {
  try {
    return await bodyOf(await request(path, query, { method: "POST", body: jsonObject(members) }));
  } catch (error) {
    if (error instanceof NoReply) error.message += " This may have been done all the same.";
    throw error;
  }
}

export const act = (run, action, members) => post(`runs/-/${action}`, { run }, members);

/** An id for a request, so that repeating it after a lost reply has no second effect. */
export function newId() {
  const bytes = [...crypto.getRandomValues(new Uint8Array(10))];
  return bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Integers too large for JavaScript keep their digits, where the browser can do that. */
function parseEvent(text) {
  const exact = (key, value, context) =>
    /^-?\d{16,}$/.test(context?.source) ? JSON.rawJSON(context.source) : value;
  const event = JSON.parse(text, /\d{16}/.test(text) ? exact : undefined);
  for (const name of ["cursor", "takes_back_after"]) {
    if (event[name] != null) event[name] = BigInt(event[name].rawJSON ?? event[name]);
  }
  return event;
}

/**
 * Pass a run's events to `take`, in batches, until its stream ends. `after` gives the cursor to go
 * on from. `EventSource` could not send the token.
 */
export function readEvents(run, after, signal, take) {
  return persist(async function read() {
    const response = await request("runs/-/events", { run, after: after() }, { signal });
    if (response.status === 204) return;
    report(read, null);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (;;) {
      const part = await reader.read().catch(lost);
      if (part.done) throw new NoReply("The stream was cut off.");
      const lines = part.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop();
      const data = lines.filter((line) => line.startsWith("data: "));
      const events = data.map((line) => parseEvent(line.slice(6)));
      take(events.filter((event) => event.kind));
      const end = events.find((event) => !event.kind);
      if (end?.error?.type === "StoreError") throw new NoReply(end.error.message);
      if (end?.error) throw new Refusal(500, end.error);
      if (end) return;
    }
  });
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
  const failed = (error) => {
    if (error.name !== "AbortError") reportError(error);
    return 1000;
  };
  document.addEventListener("visibilitychange", hurry, { signal });
  (async () => {
    while (!signal.aborted) {
      wanted = false;
      const began = performance.now();
      const rest = document.hidden ? 1000 : await work().catch(failed);
      // However often it is hurried, it pauses for about as long as the work took.
      await pause(Math.min(1000, Math.max(100, performance.now() - began)));
      if (!wanted) await new Promise((done) => setTimeout((wake = done), rest));
    }
  })();
  return hurry;
}
