// Draws the view that the address names, and draws it again when its data changes.
import { approvals, decisions } from "./actions.js";
import { leftOut, problem } from "./notices.js";
import { api, here } from "./route.js";
import { tiers } from "./tiers.js";
import { turn } from "./turn.js";
import { turns } from "./turns.js";

/** The views that read many turns ask less often. */
const VIEWS = new Map([
  ["turns", { draw: turns, tab: "#turns", everyMs: 2000 }],
  ["turn", { draw: turn, tab: "#turns", everyMs: 2000 }],
  ["tiers", { draw: tiers, tab: "#tiers", everyMs: 10_000 }],
  ["decisions", { draw: decisions, tab: "#decisions", everyMs: 5000 }],
  ["approvals", { draw: approvals, tab: "#approvals", everyMs: 2000 }],
]);

const main = document.querySelector("main");
let watching = new AbortController();

/** @returns {Promise<void>} */
async function watch() {
  watching.abort();
  const { signal } = (watching = new AbortController());
  const name = VIEWS.has(here().view) ? here().view : "turns";
  const view = VIEWS.get(name);
  for (const tab of document.querySelector("nav").querySelectorAll("a"))
    tab.ariaCurrent = tab.hash === view.tab ? "page" : null;

  let drawn = null;
  while (!signal.aborted) {
    if (!document.hidden || drawn === null) {
      const data = await api(name, here().params);
      if (signal.aborted) return;
      const isOffline = data.problem === "offline";
      showPulse(isOffline);
      // What is on the page stays readable after the server has gone.
      if (JSON.stringify(data) !== drawn && !(isOffline && drawn)) {
        redraw(data.problem ? [problem(data)] : [...view.draw(data), ...leftOut(data)], drawn === null);
        drawn = JSON.stringify(data);
      }
    }
    await new Promise((wake) => setTimeout(wake, view.everyMs));
  }
}

/**
 * @param {HTMLElement[]} parts
 * @param {boolean} isNewView
 * @returns {void}
 */
function redraw(parts, isNewView) {
  const offsets = [...main.querySelectorAll(".scroll")].map((pane) => pane.scrollTop);
  main.replaceChildren(...parts);
  if (isNewView) {
    main.querySelector(".step[aria-current]")?.scrollIntoView({ block: "nearest" });
    scrollTo(0, 0);
  } else {
    main.querySelectorAll(".scroll").forEach((pane, at) => (pane.scrollTop = offsets[at] ?? 0));
  }
}

/**
 * @param {boolean} isOffline
 * @returns {void}
 */
function showPulse(isOffline) {
  const pulse = document.getElementById("pulse");
  const state = isOffline ? "offline" : "live";
  if (pulse.className !== state) pulse.className = pulse.textContent = state;
}

/** @returns {void} */
function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
}

document.documentElement.dataset.theme = localStorage.theme ?? "";
document.getElementById("theme").addEventListener("click", switchTheme);
addEventListener("hashchange", watch);
watch();
document.getElementById("store").textContent = (await api("store")).name ?? "";
