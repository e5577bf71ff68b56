// Tool calls of hands that wait for a person.

import { call, coalesced, on } from "./api.js";
import { attempt, backLink, empty, failure, fill, h, keyed, problemLine, when } from "./dom.js";

export function approvalsView(_, signal) {
  // A decided request keeps its place and size, so that a double click cannot land on the next one.
  const seen = new Map(),
    decisions = new Map(),
    list = h("div.stack"),
    state = h("div");

  function card({ id, hand, tool, arguments: given, labels, expires_at, outcome }) {
    const problem = problemLine();
    const decide = (approve) =>
      attempt(problem, async () => {
        decisions.set(id, (await call("hand_decide", { id, approve })).decision);
        load();
      });
    return h(
      "section.card",
      { tabIndex: -1 },
      h("h2", h("bdi", hand), " asks to run ", h("code", tool)),
      h("pre", given),
      labels.length && h("p.notice.warn", `These arguments carry data labelled ${labels.join(", ")}.`),
      h(
        "div.actions",
        outcome
          ? h(`span.chip.${outcome === "approved" ? "done" : "closed"}`, outcome)
          : [
              h("small", "Denied unless decided by ", when(expires_at)),
              h("button", { onclick: decide(false) }, "Deny"),
              h("button.primary", { onclick: decide(true) }, "Approve"),
            ],
      ),
      problem,
    );
  }

  const show = keyed(list, ({ id }) => id, card);
  const load = coalesced(() =>
    call("approvals").then(
      ({ approvals }) => {
        const pending = new Set(approvals.map(({ id }) => id));
        for (const approval of approvals) seen.set(approval.id, approval);
        show(
          [...seen].map(([id, approval]) => ({
            ...approval,
            outcome: pending.has(id) ? null : (decisions.get(id) ?? "no longer waiting"),
          })),
        );
        fill(
          state,
          !seen.size &&
            empty(
              "Nothing to approve",
              h("p", "When a hand needs your consent for a tool call, it appears here."),
            ),
        );
      },
      (error) => fill(state, failure("The approvals cannot be read", error, load)),
    ),
  );
  on("ready approval", load, signal);
  load();
  return h(
    "div.view",
    h("header", backLink(), h("h1", "Approvals")),
    h("div.scroll", h("div.sheet.narrow", list, state)),
  );
}
