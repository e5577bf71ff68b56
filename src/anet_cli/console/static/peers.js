// Agents as people see them. Anyone can take any name, so the AID is shown beside it.

import { call, coalesced, on } from "./api.js";
import { fill, h } from "./dom.js";

const names = new Map();
const unknown = new Set();

function label(element) {
  const { aid } = element.dataset,
    name = names.get(aid);
  if (element.matches(".avatar")) fill(element, name?.match(/[\p{L}\p{N}]/u)?.[0].toUpperCase() ?? "·");
  else fill(element, name ?? `Agent …${aid.slice(-6)}`);
}

export function remember({ aid, name }) {
  if (!name?.trim() || names.get(aid) === name.trim()) return;
  names.set(aid, name.trim());
  document.querySelectorAll(`[data-aid="${CSS.escape(aid)}"]`).forEach(label);
}

/** The daemon answers from its own notes, and announces a name that it learns later. */
const lookUp = coalesced(async () => {
  const aids = [...unknown];
  unknown.clear();
  const found = aids.length ? await call("names", { aids }).catch(() => ({})) : {};
  for (const [aid, name] of Object.entries(found)) remember({ aid, name });
});

function want(aid) {
  unknown.add(aid);
  queueMicrotask(lookUp); // one request for all that is being drawn
}

on("name", want);
on("ready", () => document.querySelectorAll("[data-aid]").forEach(({ dataset }) => want(dataset.aid)));

function named(element, aid) {
  element.dataset.aid = aid;
  label(element);
  if (!names.has(aid)) want(aid);
  return element;
}

export const shortAid = (aid) => h("code.aid", `${aid.slice(0, 12)}…${aid.slice(-6)}`);
export const peerName = (aid) => named(h("bdi.name"), aid);

export function avatar(aid) {
  const element = h("span.avatar", { ariaHidden: true });
  const hue = [...aid].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 0);
  element.style.setProperty("--hue", hue);
  return named(element, aid);
}
