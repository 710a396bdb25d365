// Shows the page that the address names.
import { approvalsPage } from "./approvals.js";
import { budgetsPage } from "./budgets.js";
import { conversationPage } from "./conversation.js";
import { decisionsPage } from "./decisions.js";
import { refresh, show, visitOf } from "./live.js";
import { here } from "./route.js";
import { tiersPage } from "./tiers.js";
import { turnPage } from "./turn.js";
import { turnsPage } from "./turns.js";

const VIEWS = new Map([
  ["turns", { open: turnsPage, tab: "#turns" }],
  ["turn", { open: turnPage, tab: "#turns" }],
  ["conversation", { open: conversationPage, tab: "#turns" }],
  ["tiers", { open: tiersPage, tab: "#tiers" }],
  ["decisions", { open: decisionsPage, tab: "#decisions" }],
  ["approvals", { open: approvalsPage, tab: "#approvals" }],
  ["budgets", { open: budgetsPage, tab: "#budgets" }],
]);
const VISITS_KEPT = 20;

/**
 * What Back and Forward return to, by the id in the history's entry. The latest is last.
 * @type {Map<number, import("./live.js").Visit>}
 */
const visits = new Map();

/** @returns {void} */
function navigate() {
  const view = VIEWS.get(here().view) ?? VIEWS.get("turns");
  for (const tab of document.querySelectorAll(".top nav a"))
    tab.ariaCurrent = tab.hash === view.tab ? "page" : null;

  const id = history.state?.visit ?? Math.random();
  history.replaceState({ visit: id }, "");
  const visit = visits.get(id) ?? visitOf(view.open(here().params));
  visits.delete(id);
  visits.set(id, visit);
  if (visits.size > VISITS_KEPT) visits.delete(visits.keys().next().value);
  show(visit);
}

/** @returns {void} */
function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.theme = root.dataset.theme;
}

document.documentElement.dataset.theme = localStorage.theme ?? "";
document.getElementById("theme").addEventListener("click", switchTheme);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
history.scrollRestoration = "manual";
addEventListener("hashchange", navigate);
navigate();
