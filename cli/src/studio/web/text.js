// Text that a user, a model or a tool wrote, each piece in its own direction.
import { el, set } from "./dom.js";

/** @typedef {{name: string, text: string, is_lines: boolean}} Field */

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
const JSON_STRING = /("(?:[^"\\]|\\.)*"?)/;

/**
 * The direction of most of the words. A browser goes by the first letter, which is wrong for a
 * Hebrew sentence that opens with an order's id. So words with a digit in them do not count.
 * @param {string} text
 * @returns {"ltr" | "rtl"}
 */
function direction(text) {
  if (!RIGHT_TO_LEFT.test(text)) return "ltr";
  const words = text.split(/\s+/);
  const rightToLeft = words.filter((word) => RIGHT_TO_LEFT.test(word));
  const others = words.filter((word) => /\p{L}/u.test(word) && !/\d/.test(word) && !RIGHT_TO_LEFT.test(word));
  return rightToLeft.length >= others.length ? "rtl" : "ltr";
}

/**
 * One line, such as a title or a name, which cannot reorder what stands beside it.
 * @param {string} selector
 * @param {string} text
 * @returns {HTMLElement}
 */
export function phrase(selector, text) {
  return set(el(selector, text), { dir: direction(text) });
}

/**
 * Text of any number of lines.
 * @param {string} selector
 * @param {string} text
 * @returns {HTMLElement}
 */
export function paragraphs(selector, text) {
  if (!RIGHT_TO_LEFT.test(text)) return el(selector, text);
  if (/^\s*(\{|\[\s*["{])/.test(text)) return json(selector, text);
  return el(
    selector,
    text.split(/(?<=\n)/).map((line) => phrase("span.paragraph", line)),
  );
}

/**
 * JSON reads from left to right, whatever is in its strings.
 * @param {string} selector
 * @param {string} text
 * @returns {HTMLElement}
 */
export function json(selector, text) {
  if (!RIGHT_TO_LEFT.test(text)) return el(selector, text);
  const pieces = text.split(JSON_STRING);
  return el(
    selector,
    pieces.map((piece) => (RIGHT_TO_LEFT.test(piece) ? phrase("bdi", piece) : piece)),
  );
}

/**
 * Arguments or a deliverable. A text of several lines is set off, so that it cannot pass for more
 * fields.
 * @param {Field[]} all
 * @returns {HTMLElement}
 */
export function fields(all) {
  const rows = all.map(({ name, text, is_lines: isLines }) =>
    el(
      "div.field",
      name && el("dt", name),
      el("dd", isLines ? paragraphs("pre.lines", text) : json("pre", text)),
    ),
  );
  return el("dl.fields", rows);
}
