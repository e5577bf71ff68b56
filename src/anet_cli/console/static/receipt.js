// A finished task's receipt: the library's verdict, what it proves, and its evidence.

import { attempt } from "./actions.js";
import { call, coalesced } from "./api.js";
import { h, icon, keyed } from "./dom.js";
import { reviewPanel } from "./review.js";
import { download, failure, problemLine, sentence } from "./widgets.js";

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
const LEFT_UNCHECKED = {
  attachments: "That the attached files are the ones it lists",
  transcript: "That the result is a transcript of the conversation",
  goal: "That the goal is the one that was asked for",
};
const NEVER_PROVED = [
  "That the result is correct, or the date true",
  "Who is behind the identity",
  "Anything that the signed result leaves out",
];
const worded = (words, names) =>
  Object.keys(words)
    .filter((name) => names.includes(name))
    .map((name) => words[name]);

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

function headline({ status, reason, detail }) {
  const isDisputed = reason === "DISPUTED";
  const words = isDisputed
    ? "The provider signed it, but it misquotes the requester."
    : reason
      ? `${reason}: ${detail}`
      : "Checked on this machine, trusting no hub.";
  return h(
    `div.verdict.${status}`,
    icon({ verified: "check", refused: "close" }[status] ?? "alert"),
    h("div", h("h2", isDisputed ? "Receipt disputed" : TITLES[status]), h("small", words)),
  );
}

/** What stands beside the verdict: the node's warnings, and a dispute that only the library found. */
function cautions({ reason, detail, unsuccessful, warnings }) {
  const isNews = reason === "DISPUTED" && !warnings.some((warning) => detail.endsWith(warning));
  const failed = unsuccessful && `the signed result reports “${unsuccessful}”, not a success`;
  return [failed, isNews && detail, ...warnings].map((line) => line && h("p.notice.warn", sentence(line)));
}

function verdictCard(verdict, interaction_id) {
  const { status, checked, not_checked, signed } = verdict,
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
    headline(verdict),
    cautions(verdict),
    status === "verified" && [
      claims("It proves", "check", worded(CHECKS, checked)),
      claims("It does not prove", "dash", [...worded(LEFT_UNCHECKED, not_checked), ...NEVER_PROVED]),
    ],
    fields.length && h("details", h("summary", "Signed fields"), h("dl", fields)),
    signedResult(verdict),
    h("button.wide", { onclick: save }, icon("download"), "Download evidence"),
    h("small", "Anyone can check the file with ", h("code", "anet-verify FILE"), "."),
    problem,
  );
}

/** `load(thread)` checks the evidence afresh. */
export function receiptPanel({ interaction_id }, signal) {
  const top = h("div"),
    reviews = reviewPanel(interaction_id, signal);
  let thread;
  const showVerdict = keyed(
    top,
    () => 0,
    ({ error, ...verdict }) =>
      error ? failure("The receipt cannot be read", error, check) : verdictCard(verdict, interaction_id),
  );
  const check = coalesced(async () => {
    try {
      const { review, ...verdict } = await call("verdict", { interaction_id });
      showVerdict([{ ...verdict, warnings: thread.warnings ?? [] }]);
      reviews.show(thread, review, verdict);
    } catch ({ message }) {
      showVerdict([{ error: { message } }]);
    }
  });
  function load(latest) {
    thread = latest;
    check();
  }
  return { load, element: h("aside", { ariaLabel: "Receipt" }, top, reviews.element) };
}
