// A list whose rows do not move while someone is using them. New rows wait behind a button, and
// those on show go on changing in place.
import { el, set } from "./dom.js";
import { redraw } from "./live.js";
import { keyed } from "./morph.js";

/**
 * @template Row
 * @typedef {{rows: Row[], next: string | null, unreadable: string[]}} Listing
 */

/** @template Row */
export class SteadyList {
  /** @type {Listing<Row>} */
  shown = { rows: [], next: null, unreadable: [] };
  /** @type {Listing<Row>} */
  #latest = this.shown;

  /** @param {(row: Row) => string} keyOf */
  constructor(keyOf) {
    this.keyOf = keyOf;
  }

  /**
   * @param {Listing<Row>} latest
   * @param {boolean} mustHold
   * @returns {void}
   */
  take(latest, mustHold) {
    this.#latest = latest;
    if (!mustHold || !this.shown.rows.length) {
      this.shown = latest;
      return;
    }
    const current = new Map(latest.rows.map((row) => [this.keyOf(row), row]));
    const rows = this.shown.rows.map((row) => current.get(this.keyOf(row)) ?? row);
    this.shown = { ...this.shown, rows };
  }

  /**
   * The rows on show that the latest listing no longer has.
   * @returns {Row[]}
   */
  departed() {
    const listed = new Set(this.#latest.rows.map(this.keyOf));
    return this.shown.rows.filter((row) => !listed.has(this.keyOf(row)));
  }

  /**
   * The button that brings the list up to date, if it is not. It floats, and so moves nothing.
   * @returns {HTMLElement | false}
   */
  updateButton() {
    const shown = this.shown.rows.map(this.keyOf);
    const latest = this.#latest.rows.map(this.keyOf);
    if (String(shown) === String(latest)) return false;
    const arrived = latest.filter((key) => !shown.includes(key)).length;
    const mayBeMore = arrived === latest.length && this.#latest.next;
    const onclick = () => {
      this.shown = this.#latest;
      redraw();
      scrollTo(0, 0);
    };
    const label = arrived ? `Show ${arrived}${mayBeMore ? "+" : ""} new` : "Update the list";
    return keyed("update", set(el("button.update", label), { onclick }));
  }
}

/**
 * Whether the reader points at the list, has the focus or a selection in it, or has scrolled.
 * @returns {boolean}
 */
export function isInUse() {
  const list = document.querySelector(".linked");
  if (!list) return false;
  const selection = getSelection();
  const hasSelection = !selection.isCollapsed && selection.containsNode(list, true);
  return list.matches(":hover, :focus-within") || hasSelection || scrollY > 0;
}
