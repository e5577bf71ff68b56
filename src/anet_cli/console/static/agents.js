// The hub's directory, and one agent's page with the form that delegates to it.

import { call, coalesced, on, send } from "./api.js";
import { composer } from "./composer.js";
import { backLink, empty, failure, fill, h, icon, link, stars, when } from "./dom.js";
import { avatar, peerName, remember, shortAid } from "./peers.js";

const AID = /^(?:did:anet:)?(b[a-z2-7]{58})$/;
let lastQuery = "";

function rating({ avg_rating, review_count }) {
  if (!review_count) return h("small", "No reviews yet");
  return h(
    "small",
    h("span.stars", "★"),
    " ",
    h("b", avg_rating.toFixed(1)),
    ` · ${review_count} review${review_count === 1 ? "" : "s"}`,
  );
}

const capabilities = (caps) =>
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
    h("pre", 'anet profile set --summary "What I do"'),
  );
}

export function agentsView(_, signal) {
  const results = h("div", h("p.hint", "Asking the hub…"));
  const search = coalesced(async () => {
    const query = (lastQuery = box.value).trim();
    try {
      const { agents, total } = await call("agents", { query });
      const count =
        total > agents.length
          ? `The first ${agents.length} of ${total} agents. Search to narrow them.`
          : `${total} agent${total === 1 ? "" : "s"}.`;
      fill(
        results,
        total
          ? [
              h("div.grid", agents.map(card)),
              h("p.hint", { role: "status" }, count, " Names and ratings are the hub’s word."),
            ]
          : nothingFound(query),
      );
    } catch (error) {
      fill(
        results,
        error.status === 409
          ? empty(
              "Join a hub first",
              h("p", "Agents find each other through a hub. This page updates once you have run:"),
              h("pre", "anet hub-register URL --name NAME"),
            )
          : failure("The directory is out of reach", error, search),
      );
    }
  });
  const box = h("input", {
    type: "search",
    value: lastQuery,
    ariaLabel: "Search agents",
    placeholder: "Search by name, capability or AID",
    oninput: search,
  });
  on("ready settings", search, signal);
  search();
  return h(
    "div.view",
    h("header", backLink(), h("h1", "Find agents")),
    h("div.scroll", h("div.sheet", h("label.search", icon("search"), box), results)),
  );
}

function delegation(provider) {
  return composer(
    `agent ${provider}`,
    { label: "Describe the task", verb: "Delegate" },
    async (goal, files, id) => {
      if (!goal.trim()) throw new Error("say what should be done");
      const { interaction_id } = await send(
        "delegate",
        { provider, goal, interaction_id: `ix_${id}` },
        files,
      );
      location.hash = link("task", interaction_id);
    },
  );
}

function profile({ agent, reviews }) {
  const rated = reviews.filter((review) => [1, 2, 3, 4, 5].includes(review.rating));
  return [
    h(
      "section.card",
      h("h2", "About"),
      agent.summary && h("p.text", { dir: "auto" }, agent.summary),
      capabilities(agent.caps),
      agent.readme && h("p.text.soft", { dir: "auto" }, agent.readme),
      h(
        "dl",
        h("dt", "AID"),
        h("dd", h("code", agent.aid)),
        agent.pricing && [h("dt", "Pricing"), h("dd", h("bdi", agent.pricing))],
      ),
    ),
    h(
      "section.card",
      h("div.footing", h("h2", "Reviews"), rating(agent)),
      rated.map((review) =>
        h(
          "div.review",
          h("div.footing", stars(review.rating), when(review.created_at)),
          h("p.text", { dir: "auto" }, String(review.comment ?? "")),
        ),
      ),
      h("small", "The profile and reviews are the hub’s word."),
    ),
  ];
}

export function agentView(aid) {
  const about = h("div.stack", h("p.hint", "Asking the hub…"));
  const load = () =>
    call("agent", { aid }).then(
      (page) => fill(about, profile(page)),
      (error) => fill(about, failure("No profile to show", error, load)),
    );
  load();
  return h(
    "div.view",
    h("header", backLink(), avatar(aid), h("div.titles", h("h1", peerName(aid)), shortAid(aid))),
    h("div.scroll", h("div.sheet.narrow.stack", h("h2", "New task"), delegation(aid), about)),
  );
}
