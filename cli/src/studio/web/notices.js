// The pages for when there is nothing to show.
import { el } from "./dom.js";
import { link } from "./route.js";

const FIRST_STEPS = `tierline demo              # a few turns, with no key and no network
tierline run "Hello"       # a turn of your own
tierline studio --store …  # another SQLite path, or a postgres:// URL`;

/**
 * @param {string} title
 * @param {...import("./dom.js").Child} body
 * @returns {HTMLElement}
 */
export function notice(title, ...body) {
  return el("section.card.notice", el("h2", title), body);
}

/**
 * @param {string} why
 * @returns {HTMLElement}
 */
export function noTurnsYet(why = "The store is empty.") {
  return notice("No turns yet", el("p", `${why} Turns appear here as they run.`), el("pre", FIRST_STEPS));
}

/**
 * Names the turns that a list could not read.
 * @param {{unreadable?: string[]}} answer
 * @returns {HTMLElement[]}
 */
export function leftOut({ unreadable = [] }) {
  return unreadable.length ? [notice("Some turns are left out", el("pre", unreadable.join("\n")))] : [];
}

/**
 * @param {{problem: string, message: string}} answer
 * @returns {HTMLElement}
 */
export function problem({ problem, message }) {
  switch (problem) {
    case "no-store":
      return noTurnsYet(message);
    case "broken":
      return notice(
        "The store cannot be read",
        el("pre", message),
        el("p", "Check --store or TIERLINE_STORE. This page keeps trying."),
      );
    case "offline":
      return notice("Studio is not running", el("p", message), el("pre", "tierline studio"));
    default:
      return notice("Not found", el("p", message), link("turns", {}, "See all turns"));
  }
}
