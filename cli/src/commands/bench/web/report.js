// Draws a bench report from the JSON at the end of its page.
import { el, heading } from "../../../studio/web/dom.js";
import { figures } from "../../../studio/web/figures.js";
import { agreementCard, leftOutCards } from "./agreement.js";
import { divergenceCards } from "./divergences.js";

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {string} method
 * @property {import("./agreement.js").Report} report
 * @property {string[]} caveats
 * @property {import("./divergences.js").Divergence[]} divergences
 */

/**
 * @param {Page} page
 * @returns {HTMLElement[]}
 */
function sections({ title, method, report, caveats, divergences }) {
  if (!report.replay) return [heading(title, method), ...figures(report)];
  return [
    heading(title, method),
    agreementCard(report.tiers, report.replay, caveats),
    ...leftOutCards(report.replay),
    ...divergenceCards(report.tiers, divergences),
    el("h2.part", "Request by request"),
    ...figures(report),
  ];
}

/** @type {Page} */
const page = JSON.parse(document.getElementById("bench").textContent);
document.querySelector("main").replaceChildren(...sections(page));
