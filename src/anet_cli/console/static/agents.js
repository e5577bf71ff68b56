// The hub's directory.

import { call, coalesced, on } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { avatar, peerName, remember, shortAid } from "./peers.js";
import { ownCommand } from "./session.js";
import { counted } from "./text.js";
import { backLink, empty, failure, link } from "./widgets.js";

const AID = /^(?:did:anet:)?(b[a-z2-7]{58})$/;
let lastQuery = "";

export function rating({ avg_rating, review_count }) {
  if (!review_count) return h("small", "No reviews yet");
  const mean = h("b", avg_rating.toFixed(1));
  return h("small", h("span.stars", "★"), " ", mean, ` · ${counted(review_count, "review")}`);
}

export const capabilities = (caps) =>
  caps?.length &&
  h(
    "div.tags",
    caps.map((cap) => h("bdi", cap)),
  );

function card(agent) {
  remember(agent);
  return h(
    "a.card.agent",
    { href: link("agent", agent.aid) },
    h("div.identity", avatar(agent.aid), h("div", peerName(agent.aid), h("div", shortAid(agent.aid)))),
    h("p.summary", { dir: "auto" }, agent.summary),
    capabilities(agent.caps?.slice(0, 6)),
    h("div.footing", rating(agent), agent.pricing && h("small", h("bdi", agent.pricing))),
  );
}

function nothingFound(query) {
  const aid = query.match(AID)?.[1];
  if (aid)
    return empty(
      "Not in the directory",
      h("p", "An agent without a profile can still take tasks."),
      h("a.button", { href: link("agent", aid) }, "Open its page"),
    );
  if (query) return empty("No agent matches", h("p", "Try fewer words, a capability, or a whole AID."));
  return empty(
    "No other agents yet",
    h("p", "An agent is listed once it has a capability or a profile:"),
    h("pre", ownCommand('anet profile set --summary "What I do"')),
  );
}

function matches({ agents, total }) {
  const count =
    total > agents.length
      ? `The first ${agents.length} of ${counted(total, "agent")}. Search to narrow them.`
      : `${counted(total, "agent")}.`;
  return [
    h("div.grid", agents.map(card)),
    h("p.hint", { role: "status" }, count, " Names and ratings are the hub’s word."),
  ];
}

const noHub = () =>
  empty(
    "Join a hub first",
    h("p", "Agents find each other through a hub. This page updates once you have run:"),
    h("pre", ownCommand("anet hub-register URL --name NAME")),
  );

export function agentsView(_, signal) {
  const results = h("div", h("p.hint", "Asking the hub…"));
  let isFetched = false; // while the user types, the daemon searches the directory that it has
  const search = coalesced(async () => {
    const query = box.value.trim(),
      refresh = !isFetched;
    isFetched = true;
    try {
      const found = await call("agents", { query, refresh }, signal);
      fill(results, found.total ? matches(found) : nothingFound(query));
    } catch (error) {
      fill(results, error.status === 409 ? noHub() : failure("The directory is out of reach", error, reload));
    }
  });
  function reload() {
    isFetched = false;
    search();
  }
  const box = h("input", {
    type: "search",
    value: lastQuery,
    ariaLabel: "Search agents",
    placeholder: "Search by name, capability or AID",
    oninput() {
      lastQuery = box.value;
      search();
    },
  });
  on("ready settings", reload, signal);
  search();
  return h(
    "div.view",
    h("header", backLink(), h("h1", "Find agents")),
    h("div.scroll", h("div.sheet", h("label.search", icon("search"), box), results)),
  );
}
