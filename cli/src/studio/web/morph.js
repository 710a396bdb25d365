// Updating the page in place. An element that is kept keeps its focus, selection, scroll position
// and what was typed into it, so only what has changed is touched.

const HANDLERS = ["onclick", "oninput", "onkeydown", "onsubmit", "ontoggle"];

/**
 * Ties an element to the thing that it shows, so that it is never reused for another.
 * @param {string} key
 * @param {HTMLElement} element
 * @returns {HTMLElement}
 */
export function keyed(key, element) {
  element.dataset.key = key;
  return element;
}

/**
 * Gives `shown` the children of `fresh`, keeping those that it already has.
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
export function morphChildren(shown, fresh) {
  const unused = Map.groupBy(shown.childNodes, identity);
  const wanted = [...fresh.childNodes].map((node) => {
    const kept = unused.get(identity(node))?.shift();
    if (kept) morph(kept, node);
    return kept ?? node;
  });
  // Moving a node would take its focus away, so removals come first and leave the rest in order.
  for (const node of [...unused.values()].flat()) node.remove();
  let next = shown.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else shown.insertBefore(node, next);
  }
}

/**
 * Without a key, a node stands for the next one with the same tag and first class.
 * @param {Node} node
 * @returns {string}
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.getAttribute("data-key") ?? node.classList[0]}`;
}

/**
 * @param {Node} shown
 * @param {Node} fresh
 * @returns {void}
 */
function morph(shown, fresh) {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // Whether a fold is open is the reader's choice.
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    // The page's policy allows styles only by this way.
    else if (name === "style") shown.style.cssText = value;
    else shown.setAttribute(name, value);
  }
  for (const handler of HANDLERS) shown[handler] = fresh[handler];
  morphChildren(shown, fresh);
}
