// Agents as people see them. Anyone can take any name, so the AID is shown beside it.

import { call } from "./api.js";
import { fill, h } from "./dom.js";

const names = new Map();
let lookups = Promise.resolve();

export const remember = ({ aid, name }) => names.set(aid, Promise.resolve(name));

function withName(aid, show) {
  if (!names.has(aid)) {
    // One at a time, so that a slow hub cannot use up the browser's connections.
    lookups = lookups
      .then(() => call("name", { aid }))
      .then(
        ({ name }) => name,
        () => void names.delete(aid),
      );
    names.set(aid, lookups);
  }
  names.get(aid).then((name) => name?.trim() && show(name.trim()));
}

export const shortAid = (aid) => h("code.aid", `${aid.slice(0, 12)}…${aid.slice(-6)}`);

export function peerName(aid) {
  const element = h("bdi.name", `Agent …${aid.slice(-6)}`);
  withName(aid, (name) => fill(element, name));
  return element;
}

export function avatar(aid) {
  const element = h("span.avatar", { ariaHidden: true }, "·");
  element.style.setProperty(
    "--hue",
    [...aid].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 0),
  );
  withName(aid, (name) => fill(element, name.match(/[\p{L}\p{N}]/u)?.[0].toUpperCase() ?? "·"));
  return element;
}
