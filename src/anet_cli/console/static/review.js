// Reviewing a provider, which makes the conversation public.

import { confirmThen, run } from "./actions.js";
import { call } from "./api.js";
import { fill, h, keyed } from "./dom.js";
import { peerName } from "./peers.js";
import { keep, kept } from "./session.js";
import { counted } from "./text.js";
import { button, paragraph, problemLine, stars } from "./widgets.js";

const PUBLICATIONS = {
  queued: ["warn", "Signed, but not at the hub yet. It goes out by itself."],
  published: ["plain", "Published at the hub."],
  refused: ["bad", "Signed, but the hub did not take it."],
  unknown: ["plain", "This node has no note of whether it was published."],
};

export function reviewPanel(interaction_id, signal) {
  const draftName = `review ${interaction_id}`,
    problem = problemLine(),
    place = h("div");
  let peer, transcript;

  function askToPublish({ rating, comment }) {
    const published = transcript
      ? `the whole conversation (${counted(transcript.length, "message")}, with the names of its files)`
      : "the whole signed result";
    async function publish() {
      await call("review", { interaction_id, rating, comment });
      keep(draftName, null);
    }
    confirmThen(() => run(problem, publish), {
      title: "Publish this review and the conversation?",
      verb: "Publish",
      body: [
        h("p", stars(rating), " for ", peerName(peer)),
        comment.trim() && h("blockquote", h("bdi", comment)),
        h("p.notice.warn", `Anyone will be able to read the goal and ${published} at the hub. It is final.`),
      ],
      signal,
    });
  }

  // Not a form, in which Enter on a star would submit.
  function editor() {
    const draft = kept(draftName) ?? { rating: 0, comment: "" };
    function change(changes) {
      keep(draftName, Object.assign(draft, changes));
      fill(problem);
    }
    const comment = h("textarea", {
      ariaLabel: "Comment",
      placeholder: "Comment (optional)",
      value: draft.comment,
      rows: 2,
      dir: "auto",
      oninput: () => change({ comment: comment.value }),
    });
    const star = (rating) =>
      h("input", {
        type: "radio",
        name: "rating",
        checked: rating === draft.rating,
        ariaLabel: `${rating} of 5`,
        onchange: () => change({ rating }),
      });
    const choices = [1, 2, 3, 4, 5].map((rating) => h("label", star(rating), "★"));
    const proceed = () => (draft.rating ? askToPublish(draft) : fill(problem, "Choose a rating first."));
    return h(
      "section",
      h("h3", "Review the provider"),
      h("div.rating", { role: "radiogroup", ariaLabel: "Rating" }, choices),
      comment,
      h("small", "A review is final. The hub publishes it with the goal and the whole transcript."),
      button("button.primary", "Publish review…", proceed),
    );
  }

  function given({ rating, comment, role, publication }) {
    const [tone, words] = PUBLICATIONS[publication] ?? [];
    return h(
      "section",
      h("h3", role === "outbound" ? "Your review" : "Their review"),
      stars(rating),
      comment && paragraph(comment),
      words && h(`p.mark.${tone}`, words),
      (publication === "refused" || publication === "unknown") &&
        button("button", "Publish again…", () => askToPublish({ rating, comment })),
    );
  }

  const showReview = keyed(
    place,
    () => 0,
    (review) => (review.rating ? given(review) : editor()),
  );

  function show(thread, review, verdict) {
    ({ peer } = thread);
    ({ transcript } = verdict);
    const { role, publication } = thread;
    // A provider that misquotes its requester has still signed, and can be reviewed for it.
    const isSigned = verdict.status === "verified" || verdict.reason === "DISPUTED";
    if (review) showReview([{ ...review, role, publication }]);
    else showReview(role === "outbound" && isSigned ? [{}] : []);
  }

  return { show, element: h("div.reviewing", place, problem) };
}
