// Tool calls of hands that wait for a person, and what came of those that were decided.

import { attempt } from "./actions.js";
import { call, coalesced, on } from "./api.js";
import { fill, h, keyed } from "./dom.js";
import { backLink, button, empty, failure, problemLine, when } from "./widgets.js";

const DECISIONS = {
  approved: "Approved",
  denied: "Denied",
  timed_out: "Denied: nobody decided in time",
  withdrawn: "Withdrawn: the run was stopped",
  gone: "No longer waiting",
};
const RESULTS = {
  ok: "The call succeeded",
  error: "The call failed",
  refused: "A guard refused the call",
  interrupted: "The run ended before the call did",
  unknown: "No result was kept",
};
const DECIDERS = { console: "in the console", cli: "in a terminal" };

/** Each text has a box of its own, so that none can pass for another argument. */
function argument({ text, members, literal }) {
  if (text) return h("pre", text);
  if (literal) return h("code", literal);
  return h(
    "dl.arguments",
    members.map(([name, member]) => [h("dt", h("bdi", name)), h("dd", argument(member))]),
  );
}

function outcome({ decision, decided_by, call_outcome, output }) {
  const where = decided_by && (DECIDERS[decided_by] ?? `by ${decided_by}`);
  const result = decision === "approved" && (RESULTS[call_outcome] ?? "No result yet");
  return [
    output ? h("details.output", h("summary", result), h("pre", output)) : h("small", result),
    h(`span.chip.${decision}`, [DECISIONS[decision], where].filter(Boolean).join(" ")),
  ];
}

function card(approval) {
  const { id, hand, tool, labels, expires_at, decision } = approval,
    problem = problemLine();
  const decide = (approve) => attempt(problem, () => call("hand_decide", { id, approve }));
  const choices = () => [
    h("small", "Denied unless decided by ", when(expires_at)),
    button("button", "Deny", decide(false)),
    button("button.primary", "Approve", decide(true)),
  ];
  return h(
    "section.card",
    { tabIndex: -1 },
    h("h2", h("bdi", hand), decision ? " asked to run " : " asks to run ", h("code", tool)),
    argument(approval.arguments),
    labels.length && h("p.notice.warn", `These arguments carry data labelled ${labels.join(", ")}.`),
    h("div.actions", decision ? outcome(approval) : choices()),
    problem,
  );
}

export function approvalsView(_, signal) {
  // A request keeps its place and size when it is decided, and new ones join at the end, so that a click
  // cannot land on another.
  const current = new Map(),
    [list, state, history] = [h("div.stack"), h("div"), h("div.stack")],
    earlier = h("div.stack.earlier", { hidden: true }, h("h3", "Decided earlier"), history);
  const showCurrent = keyed(list, ({ id }) => id, card),
    showEarlier = keyed(history, ({ id }) => id, card);

  function show({ approvals }) {
    const listed = new Set(approvals.map(({ id }) => id));
    for (const [id, each] of current) if (!listed.has(id)) each.decision ??= "gone";
    for (const each of approvals) if (!each.decision || current.has(each.id)) current.set(each.id, each);
    const decided = approvals.filter(({ id }) => !current.has(id));
    showCurrent([...current.values()]);
    showEarlier(decided);
    earlier.hidden = !decided.length;
    const hint = h("p", "When a hand needs your consent for a tool call, it appears here.");
    fill(state, !current.size && empty("Nothing to approve", hint));
  }

  const load = coalesced(() =>
    call("approvals").then(show, (error) =>
      fill(state, failure("The approvals cannot be read", error, load)),
    ),
  );
  on("ready approval", load, signal);
  load();
  return h(
    "div.view",
    h("header", backLink(), h("h1", "Approvals")),
    h("div.scroll", h("div.sheet.narrow", list, state, earlier)),
  );
}
