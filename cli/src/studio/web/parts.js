// Small pieces that several pages use.
import { el, set } from "./dom.js";
import { count } from "./format.js";
import { redraw } from "./live.js";
import { keyed } from "./morph.js";
import { address, link } from "./route.js";
import { paragraphs } from "./text.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {{id: string, media_type: string, bytes: number, is_image: boolean}} File
 * @typedef {{text: string, files: File[]}} Said
 */

const COPIED_FOR_MS = 2000;

/** @type {Set<string>} */
const openFolds = new Set();
/** @type {string | null} */
let justCopied = null;

/**
 * Labelled values, less those that are missing.
 * @param {[label: string, value: Child][]} entries
 * @returns {HTMLElement}
 */
export function facts(entries) {
  const known = entries.filter(([, value]) => value != null && value !== false);
  return el(
    "dl.facts",
    known.map(([label, value]) => keyed(label, el("div", el("dt", label), el("dd", value)))),
  );
}

/**
 * A section whose elements are made only while it is open. It stays open from step to step.
 * @param {string} key
 * @param {Child} summary
 * @param {() => Child} body
 * @returns {HTMLElement}
 */
export function folded(key, summary, body) {
  const open = openFolds.has(key);
  /** @type {(event: ToggleEvent) => void} */
  const ontoggle = ({ currentTarget: details }) => {
    if (details.open === openFolds.has(key)) return;
    if (details.open) openFolds.add(key);
    else openFolds.delete(key);
    redraw();
  };
  const details = el("details", el("summary.clip", summary), open && el("div", body()));
  return keyed(key, set(details, { open, ontoggle }));
}

/**
 * Links of which one is the present choice.
 * @param {string} view
 * @param {[label: string, params: import("./route.js").Params, isChosen: boolean][]} options
 * @returns {HTMLElement}
 */
export function choices(view, options) {
  const links = options.map(([label, params, isChosen]) =>
    set(link(view, params, label), { ariaCurrent: isChosen ? "page" : null }),
  );
  return el("nav.filters", links);
}

/**
 * A command to paste into a shell. One click selects all of it.
 * @param {string} line
 * @returns {HTMLElement}
 */
export function command(line) {
  // A page has a clipboard only on loopback or over HTTPS.
  const button =
    navigator.clipboard &&
    set(el("button.button", justCopied === line ? "Copied" : "Copy"), { onclick: () => copy(line) });
  return keyed(line, el("div.command", el("pre", line), button));
}

/**
 * @param {string} line
 * @returns {Promise<void>}
 */
async function copy(line) {
  await navigator.clipboard.writeText(line);
  justCopied = line;
  redraw();
  await new Promise((wake) => setTimeout(wake, COPIED_FOR_MS));
  if (justCopied === line) justCopied = null;
  redraw();
}

/**
 * @param {string} turn
 * @param {Said} content
 * @returns {Child}
 */
export function said(turn, { text, files }) {
  return [text && paragraphs("p.prose", text), attachments(turn, files)];
}

/**
 * Images are shown, and other files are offered to save.
 * @param {string} turn
 * @param {File[]} files
 * @returns {HTMLElement | false}
 */
export function attachments(turn, files) {
  const links = files.map(({ id, media_type: type, bytes, is_image: isImage }) => {
    const href = address("api/file", { turn, file: id });
    const name = `${type}, ${count(Math.ceil(bytes / 1000))} kB`;
    const image = isImage && set(el("img"), { loading: "lazy", alt: name, src: href });
    return set(el("a.file", image || name), { href, title: name, target: "_blank" });
  });
  return files.length > 0 && el("div.files", links);
}
