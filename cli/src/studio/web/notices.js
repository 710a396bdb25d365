// What is shown when there is nothing else to show.
import { el, set } from "./dom.js";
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
  return el("section.notice.card", el("h2", title), body);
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
 * @param {string[]} unreadable
 * @returns {HTMLElement | false}
 */
export function leftOut(unreadable) {
  return unreadable.length > 0 && notice("Some turns are left out", el("pre", unreadable.join("\n")));
}

/**
 * @param {import("./api.js").Problem} problem
 * @returns {HTMLElement}
 */
export function problemNotice({ kind, message }) {
  switch (kind) {
    case "no-store":
      return noTurnsYet(message);
    case "broken":
      return notice(
        "The store cannot be read",
        el("pre", message),
        el("p", "Check --store or TIERLINE_STORE. This page keeps trying."),
      );
    case "config":
      return notice("The file cannot be used", el("pre", message));
    case "offline":
      return notice("Studio is not running", el("p", message), el("pre", "tierline studio"));
    case "not-found":
      return notice("Not found", el("p", message), link("turns", {}, "See all turns"));
    default:
      return notice("This page cannot be shown", el("pre", message), link("turns", {}, "See all turns"));
  }
}

/**
 * For a page that keeps what it had loaded.
 * @param {import("./api.js").Problem} problem
 * @returns {HTMLElement}
 */
export function problemBanner({ message }) {
  return set(el("p.outage", "What you see may be out of date. ", message), { role: "alert" });
}
