// Keeps the page that is on show current, and keeps the reader's place in those that were left.
import { Problem, get } from "./api.js";
import { el } from "./dom.js";
import { keyed, morphChildren } from "./morph.js";
import { problemBanner, problemNotice } from "./notices.js";

/**
 * @typedef {object} Page
 * @property {(signal: AbortSignal) => Promise<void>} load Fetches what it shows.
 * @property {() => import("./dom.js").Child} draw Its elements, made anew from what was fetched.
 * @property {() => string} title
 * @property {() => number} everyMs How long to wait between two loads.
 * @property {() => void} [reveal] Scrolls to what the address names, after the first drawing.
 *
 * @typedef {object} Visit A page as one entry of the browser's history has it.
 * @property {Page} page
 * @property {HTMLElement} root
 * @property {boolean} isLoaded
 * @property {Problem | null} problem
 * @property {Place | null} place Where the reader was on leaving.
 *
 * @typedef {{top: number, focus: Element | null, panes: [Element, number, number][]}} Place
 * @typedef {{name: string, decider: {agent: string, actor: string} | null}} Server
 */

/** A page that is slow to compute is asked for less often, so it takes a bounded share of a core. */
const REST_PER_LOAD = 4;
const RETRY_MS = 1500;
/** These pass, and what is on the page stays readable meanwhile. */
const PASSING_PROBLEMS = ["offline", "broken"];

/** @type {Server} */
export let server = { name: "", decider: null };
/** @type {Visit | null} */
let current = null;
let polling = new AbortController();

/**
 * @param {Page} page
 * @returns {Visit}
 */
export function visitOf(page) {
  return { page, root: el("div.page"), isLoaded: false, problem: null, place: null };
}

/**
 * @param {Visit} visit
 * @returns {void}
 */
export function show(visit) {
  if (current) current.place = placeIn(current.root);
  current = visit;
  document.querySelector("main").replaceChildren(visit.root);
  redraw();
  returnTo(visit.place ?? { top: 0, focus: null, panes: [] });
  refresh();
}

/**
 * Loads the page now, and from then on at its usual pace.
 * @returns {Promise<void>}
 */
export async function refresh() {
  polling.abort();
  polling = new AbortController();
  const { signal } = polling;
  const visit = current;
  while (!signal.aborted) {
    const began = performance.now();
    if (!document.hidden || !visit.isLoaded) await load(visit, signal);
    const pace = visit.problem ? RETRY_MS : visit.page.everyMs();
    const rest = Math.max(pace, REST_PER_LOAD * (performance.now() - began));
    await new Promise((wake) => setTimeout(wake, rest));
  }
}

/** @returns {void} */
export function redraw() {
  const { page, root, isLoaded, problem } = current;
  let parts = el("p.loading", "Loading…");
  if (isLoaded) parts = [page.draw(), problem && keyed("problem", problemBanner(problem))];
  else if (problem) parts = keyed("problem", problemNotice(problem));
  morphChildren(root, el("div", parts));
  document.title = `${page.title()} · tierline Studio`;
}

/**
 * @param {Visit} visit
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
async function load(visit, signal) {
  const wasLoaded = visit.isLoaded;
  try {
    server = await get("store", {}, signal);
    await visit.page.load(signal);
    visit.problem = null;
    visit.isLoaded = true;
  } catch (error) {
    if (signal.aborted) return;
    visit.problem = error instanceof Problem ? error : new Problem("bad-answer", String(error));
    visit.isLoaded &&= PASSING_PROBLEMS.includes(visit.problem.kind);
  }
  if (visit !== current) return;
  showServer(visit.problem?.kind === "offline" ? "offline" : "live");
  redraw();
  if (visit.isLoaded && !wasLoaded) visit.page.reveal?.();
}

/**
 * @param {"live" | "offline"} state
 * @returns {void}
 */
function showServer(state) {
  const pulse = document.getElementById("pulse");
  const store = document.getElementById("store");
  pulse.className = state;
  if (pulse.textContent !== state) pulse.textContent = state;
  if (store.textContent !== server.name) store.textContent = server.name;
}

/**
 * An element forgets these when it leaves the document.
 * @param {HTMLElement} root
 * @returns {Place}
 */
function placeIn(root) {
  const panes = [...root.querySelectorAll(".scroll, pre")];
  return {
    top: scrollY,
    focus: root.contains(document.activeElement) ? document.activeElement : null,
    panes: panes.map((pane) => [pane, pane.scrollLeft, pane.scrollTop]),
  };
}

/**
 * @param {Place} place
 * @returns {void}
 */
function returnTo({ top, focus, panes }) {
  for (const [pane, left, top] of panes) pane.scrollTo(left, top);
  focus?.focus({ preventScroll: true });
  scrollTo(0, top);
}
