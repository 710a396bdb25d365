// Building elements. A string only ever becomes a text node, whoever wrote it.

/** @typedef {Node | string | number | false | null | undefined | unknown[]} Child */

/**
 * @param {string} selector A tag and its classes, such as `div.card.wide`.
 * @param {...Child} children Those that are false or missing are left out.
 * @returns {HTMLElement}
 */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child instanceof Node ? child : String(child));
  }
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {Record<string, unknown>} properties
 * @returns {HTMLElement}
 */
export function set(element, properties) {
  return Object.assign(element, properties);
}

/**
 * Places an element along its parent's width, in fractions of it.
 * @param {HTMLElement} element
 * @param {number} from
 * @param {number} [length]
 * @returns {HTMLElement}
 */
export function place(element, from, length) {
  element.style.left = `${from * 100}%`;
  if (length !== undefined) element.style.width = `${length * 100}%`;
  return element;
}

/**
 * @param {string} title
 * @param {Child} [subtitle]
 * @returns {HTMLElement}
 */
export function heading(title, subtitle) {
  return el("header.heading", el("h1", title), subtitle && el("p", subtitle));
}

/**
 * @param {Child} title
 * @param {Child} aside
 * @param {...Child} body
 * @returns {HTMLElement}
 */
export function card(title, aside, ...body) {
  return el("section.card", el("header", el("h2", title), el("span", aside)), body);
}

/**
 * @param {string} text
 * @param {string} [tone] `good`, `warn`, `bad` or `plain`.
 * @returns {HTMLElement}
 */
export function badge(text, tone = "plain") {
  return el(`span.badge.${tone}`, text);
}

/**
 * @template Row
 * @param {[title: string, cell: (row: Row) => Child, style?: string][]} columns
 * @param {Row[]} rows
 * @returns {HTMLElement}
 */
export function table(columns, rows) {
  const head = el(
    "tr",
    columns.map(([title, , style = "text"]) => el(`th.${style}`, title)),
  );
  const body = rows.map((row) =>
    el(
      "tr",
      columns.map(([, cell, style = "text"]) => el(`td.${style}`, cell(row))),
    ),
  );
  return el("div.scroll", el("table", el("thead", head), el("tbody", body)));
}
