// A finished task's receipt: the verdict, what it proves, its evidence, and the review.

import { call, coalesced } from "./api.js";
import { attempt, download, failure, fill, h, icon, keyed, problemLine, sentence, stars } from "./dom.js";

const TITLES = { verified: "Receipt verified", refused: "Receipt refused", unchecked: "Receipt not checked" };
const CHECKS = {
  signature: "It was signed with a valid key",
  provider: "The signer is this task’s provider",
  requester: "It names this task’s requester",
  interaction: "It is for this task and no other",
  request: "It covers the request, byte for byte",
  result: "It covers the result, byte for byte",
  goal: "The goal is the one in that request",
};
const NEVER_PROVED = [
  "That the result is correct, or the date true",
  "Who is behind the identity",
  "Anything that the signed result leaves out",
];
const worded = (names) =>
  Object.keys(CHECKS)
    .filter((name) => names.includes(name))
    .map((name) => CHECKS[name]);

const claims = (title, mark, lines) =>
  lines.length && [
    h("h3", title),
    h(
      `ul.claims.${mark}`,
      lines.map((line) => h("li", icon(mark), line)),
    ),
  ];

function signedResult({ transcript, result, result_is_cut }) {
  if (transcript) {
    const turns = transcript.map(([sender, body, files]) =>
      h(
        "p.text",
        h("b", `${sender}: `),
        h("bdi", body),
        files.map((name) => [" [", h("bdi", name), "]"]),
      ),
    );
    return h("details", h("summary", "Signed result: the transcript"), turns);
  }
  return (
    result !== undefined &&
    h(
      "details",
      { open: true },
      h("summary", "Signed result"),
      h("pre", result),
      result_is_cut && h("small", "This is its first MiB. The evidence holds all of it."),
    )
  );
}

function verdictCard(verdict, interaction_id) {
  const { status, why, checked, not_checked, signed, warnings } = verdict,
    problem = problemLine();
  const save = attempt(problem, async () => {
    const evidence = await call("export", { interaction_ids: [interaction_id] });
    download(
      JSON.stringify(evidence, null, 2),
      `evidence-${interaction_id.replace(/\W/g, "_").slice(0, 40)}.json`,
    );
  });
  const fields = Object.entries(signed).map(([label, value]) => [h("dt", label), h("dd", h("code", value))]);
  return h(
    "section",
    h(
      `div.verdict.${status}`,
      icon({ verified: "check", refused: "close" }[status] ?? "dash"),
      h("div", h("h2", TITLES[status]), h("small", why ?? "Checked on this machine, trusting no hub.")),
    ),
    warnings.map((warning) => h("p.notice.warn", sentence(warning))),
    claims("It proves", "check", status === "verified" ? worded(checked) : []),
    claims(
      "It does not prove",
      "dash",
      status === "verified" ? [...worded(not_checked), ...NEVER_PROVED] : [],
    ),
    fields.length && h("details", h("summary", "Signed fields"), h("dl", fields)),
    signedResult(verdict),
    h("button.wide", { onclick: save }, icon("download"), "Download evidence"),
    h("small", "Anyone can check the file with ", h("code", "anet-verify FILE"), "."),
    problem,
  );
}

function reviewForm(interaction_id, note) {
  const problem = problemLine(),
    comment = h("textarea", {
      ariaLabel: "Comment",
      placeholder: "Comment (optional)",
      rows: 2,
      dir: "auto",
    });
  const onsubmit = attempt(problem, async () => {
    const { hub_error } = await call("review", {
      interaction_id,
      rating: Number(form.elements.rating.value),
      comment: comment.value,
    });
    fill(note, hub_error && sentence(`your review is signed, but not published: ${hub_error}`));
  });
  const choices = [1, 2, 3, 4, 5].map((value) =>
    h(
      "label",
      h("input", { type: "radio", name: "rating", value, required: true, ariaLabel: `${value} of 5` }),
      "★",
    ),
  );
  const form = h(
    "form.stack",
    { onsubmit },
    h("h3", "Review the provider"),
    h("div.rating", { role: "radiogroup", ariaLabel: "Rating" }, choices),
    comment,
    h("small", "A review is final. The hub publishes it with the goal and the whole transcript."),
    h("button.primary", "Sign and publish review"),
    problem,
  );
  return form;
}

export function receiptPanel({ interaction_id, role }) {
  const top = h("div"),
    bottom = h("div"),
    note = problemLine();
  const showVerdict = keyed(
    top,
    () => 0,
    ({ error, ...verdict }) =>
      error ? failure("The receipt cannot be read", error, load) : verdictCard(verdict, interaction_id),
  );
  const showReview = keyed(
    bottom,
    () => 0,
    ({ rating, comment }) =>
      rating
        ? h(
            "section",
            h("h3", role === "outbound" ? "Your review" : "Their review"),
            stars(rating),
            h("p.text", { dir: "auto" }, comment),
          )
        : reviewForm(interaction_id, note),
  );
  const load = coalesced(() =>
    call("verdict", { interaction_id }).then(
      ({ review, ...verdict }) => {
        showVerdict([verdict]);
        showReview(review ? [review] : role === "outbound" && verdict.status === "verified" ? [{}] : []);
      },
      ({ message }) => showVerdict([{ error: { message } }]),
    ),
  );
  return { load, element: h("aside", { ariaLabel: "Receipt" }, top, bottom, note) };
}
