// One agent's page: the form that delegates to it, its profile and its reviews.

import { capabilities, rating } from "./agents.js";
import { call } from "./api.js";
import { composer } from "./composer.js";
import { fill, h } from "./dom.js";
import { agentDraft, delegate } from "./drafts.js";
import { avatar, peerName, shortAid } from "./peers.js";
import { counted } from "./text.js";
import { backLink, button, copyButton, failure, link, paragraph, stars, when } from "./widgets.js";

const REVIEWS_AT_ONCE = 50;
const LONG_COMMENT = 600;

function delegation(provider, signal) {
  const options = {
    label: "Describe the task",
    verb: "Delegate",
    needsText: "Say what should be done.",
    signal,
  };
  // The task opens with this very click. When the sending ends, the user may be anywhere.
  return composer(agentDraft(provider), options, (content) => {
    location.hash = link("task", delegate(provider, content));
  });
}

const about = ({ aid, summary, caps, readme, pricing }) =>
  h(
    "section.card",
    h("h2", "About"),
    summary && h("p.text", { dir: "auto" }, summary),
    capabilities(caps),
    readme && h("p.text.soft", { dir: "auto" }, readme),
    h(
      "dl",
      h("dt", "AID"),
      h("dd", h("code", aid), copyButton(aid, "AID")),
      pricing && [h("dt", "Pricing"), h("dd", h("bdi", pricing))],
    ),
  );

const review = ({ rating, comment, created_at }) =>
  h(
    "div.review",
    h("div.footing", stars(rating), when(created_at)),
    comment && paragraph(String(comment), LONG_COMMENT),
  );

/** The count of each rating comes first, so that no run of good reviews can bury the bad ones. */
function reviewsCard(agent, reviews) {
  const list = h("div.stack");
  let only = null,
    limit = REVIEWS_AT_ONCE;

  const ratedAs = (value) => reviews.filter((each) => each.rating === value);
  const more = button("button", "", () => {
    limit += REVIEWS_AT_ONCE;
    show();
  });
  const bars = [5, 4, 3, 2, 1].map((value) => {
    const count = ratedAs(value).length;
    const share = h("span");
    share.style.width = `${(100 * count) / reviews.length}%`;
    function onclick() {
      only = only === value ? null : value;
      limit = REVIEWS_AT_ONCE;
      show();
    }
    return h(
      "button.quiet",
      {
        value,
        onclick,
        disabled: !count,
        ariaLabel: `${counted(value, "star")}: ${counted(count, "review")}`,
      },
      `${value} ★`,
      h("span.bar", share),
      count.toLocaleString(),
    );
  });

  function show() {
    const chosen = only ? ratedAs(only) : reviews;
    fill(list, chosen.slice(0, limit).map(review));
    fill(more, `Show more (${(chosen.length - limit).toLocaleString()} left)`);
    more.hidden = chosen.length <= limit;
    for (const bar of bars) bar.ariaPressed = Number(bar.value) === only;
  }

  show();
  return h(
    "section.card",
    h("div.footing", h("h2", "Reviews"), rating(agent)),
    reviews.length && [h("div.bars", { role: "group", ariaLabel: "Filter by rating" }, bars), list, more],
    h("small", "The profile and reviews are the hub’s word."),
  );
}

export function agentView(aid, signal) {
  const profile = h("div.stack", h("p.hint", "Asking the hub…"));
  const load = () =>
    call("agent", { aid }, signal).then(
      ({ agent, reviews }) => fill(profile, about(agent), reviewsCard(agent, reviews)),
      (error) => fill(profile, failure("No profile to show", error, load)),
    );
  load();
  return h(
    "div.view",
    h("header", backLink(), avatar(aid), h("div.titles", h("h1", peerName(aid)), shortAid(aid))),
    h("div.scroll", h("div.sheet.narrow.stack", h("h2", "New task"), delegation(aid, signal), profile)),
  );
}
