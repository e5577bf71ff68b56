// Building the page. Every string becomes a text node; nothing is ever parsed as markup.

import { visible } from "./text.js";

const nodes = (children) =>
  children
    .flat(Infinity)
    .filter(Boolean)
    .map((child) => (child instanceof Node ? child : visible(child)));

/** `h("a.big", {href}, "text", child)`. The properties are optional, and false children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...nodes(children));
  return element;
}

export const fill = (element, ...children) => element.replaceChildren(...nodes(children));
export const $ = (selector) => document.querySelector(selector);

export const isTouchScreen = () => matchMedia("(pointer: coarse)").matches;

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.classList.add("icon");
  use.setAttribute("href", `#${name}`);
  svg.append(use);
  return svg;
}

/** Show `items` in order, rebuilding only those that changed, so that focus and selections survive. */
export function keyed(parent, keyOf, build) {
  let shown = new Map();
  return (items) => {
    const next = new Map();
    items.forEach((item, index) => {
      const key = keyOf(item, index),
        state = JSON.stringify(item),
        old = shown.get(key);
      next.set(key, old?.state === state ? old : { state, element: build(item) });
    });
    let focused;
    for (const [key, { element }] of shown) {
      if (next.get(key)?.element === element) continue;
      if (element.contains(document.activeElement)) focused = next.get(key)?.element;
      element.remove();
    }
    let place = parent.firstChild;
    for (const { element } of next.values()) {
      if (element === place) place = place.nextSibling;
      else parent.insertBefore(element, place);
    }
    focused?.focus({ preventScroll: true });
    shown = next;
  };
}
