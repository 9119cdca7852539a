// When someone else answers a question, another may take its place under the pointer. So a button
// that acts with no confirmation, marked `data-acts`, ignores clicks just after it appears, moves
// or changes. The keyboard needs no such care, since its focus stays with the button.

import { announce } from "./dom.js";

const DELAY = 1000;

/** Where in the window each of these buttons was last seen, and what it said. */
let places = new Map();
const timers = new WeakMap();
let opened = -Infinity;

/** The reader has opened a page, and expects the buttons that come with it. */
export const pageOpened = () => (opened = performance.now());

function measure() {
  const buttons = [...document.querySelectorAll("button[data-acts]")];
  const placeOf = (button) => {
    const { x, y } = button.getBoundingClientRect();
    return { x, y, text: button.textContent };
  };
  places = new Map(buttons.map((button) => [button, placeOf(button)]));
}

function suspendMoved() {
  const before = places;
  measure();
  if (!places.size) return;
  const isExpected = performance.now() - opened < DELAY;
  opened = -Infinity;
  if (isExpected) return;
  for (const [button, { x, y, text }] of places) {
    const old = before.get(button);
    if (old?.text === text && Math.hypot(x - old.x, y - old.y) < 2) continue;
    const resume = () => button.removeAttribute("aria-disabled");
    button.setAttribute("aria-disabled", "true");
    clearTimeout(timers.get(button));
    timers.set(button, setTimeout(resume, DELAY));
  }
}

function ignoreSuspended(event) {
  if (!event.detail || !event.target.closest("[data-acts][aria-disabled]")) return;
  event.preventDefault();
  event.stopPropagation();
  announce("The page had just changed, so your click was ignored.");
}

const changes = { subtree: true, childList: true, attributeFilter: ["hidden"] };
new MutationObserver(suspendMoved).observe(document.body, changes);
// The reader's own doing moves buttons too, but is no surprise.
for (const type of ["scroll", "resize", "input"]) addEventListener(type, measure, true);
addEventListener("click", ignoreSuspended, true);
