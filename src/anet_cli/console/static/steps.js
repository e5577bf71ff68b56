// The steps that end a task, and the notices that say where it stands.

import { attempt, confirmThen, run } from "./actions.js";
import { call } from "./api.js";
import { h } from "./dom.js";
import { keep, kept } from "./session.js";
import { start } from "./text.js";
import { button, sentence } from "./widgets.js";

const SIGNING = "You will sign a receipt for the conversation as it then stands.";
const REASON_SHOWN = 500;

export const isOpen = ({ status }) => status === "queued" || status === "ending";

/** The buttons and notices of one task. `latest()` is its thread, and failures appear in `problem`. */
export function steps({ interaction_id, latest, problem, signal }) {
  const act = (command, values) => call(command, { interaction_id, ...values });
  const atOnce = (selector, label, command) =>
    button(
      selector,
      label,
      attempt(problem, () => act(command)),
    );

  function ask({ title, verb, body }, action) {
    const subject = h("blockquote", h("bdi", start(latest().goal, 200)));
    confirmThen(() => run(problem, action), { title, verb, body: [subject, body], signal });
  }

  function end() {
    const effect =
      latest().role === "inbound"
        ? `The requester is asked to agree. ${SIGNING}`
        : "The provider is asked to agree, and then signs a receipt for the conversation.";
    ask({ title: "End this task?", verb: "Propose the end", body: h("p", effect) }, () => {
      // The same command would now accept, which is more than was asked.
      if (latest().end_req_by === "them") throw new Error("they have proposed the end meanwhile");
      return act("end");
    });
  }

  function giveUp(command, { title, verb, reader }) {
    const name = `reason ${interaction_id}`;
    const reason = h("input", {
      ariaLabel: "Reason",
      placeholder: `Reason, for the ${reader} (optional)`,
      value: kept(name) ?? "",
      oninput: () => keep(name, reason.value),
    });
    ask({ title, verb, body: [h("p", "It ends at once, without a receipt."), reason] }, async () => {
      await act(command, { reason: reason.value });
      keep(name, null);
    });
  }
  const decline = () =>
    giveUp("decline", { title: "Decline this task?", verb: "Decline", reader: "requester" });
  const cancel = () =>
    giveUp("cancel", { title: "Cancel this task?", verb: "Cancel task", reader: "provider" });

  const buttons = (thread) =>
    isOpen(thread) && [
      thread.role === "inbound"
        ? button("button", "Decline", decline)
        : button("button", "Cancel task", cancel),
      !thread.end_req_by && button("button", "End task", end),
    ];

  function ending({ role, end_req_by, end_acc_by }) {
    if (end_acc_by)
      return h("div.notice.ask", h("p", "Waiting for the receipt…"), atOnce("button", "Ask again", "resend"));
    if (end_req_by === "me")
      return h(
        "div.notice.ask",
        h("p", "Waiting for them to accept the end…"),
        atOnce("button", "Withdraw proposal", "withdraw"),
      );
    const effect = role === "inbound" ? SIGNING : "If you accept, they sign a receipt.";
    return h(
      "div.notice.ask.urgent",
      h("p", "They propose to end the task. ", effect),
      atOnce("button.primary", "Accept the end", "accept_end"),
    );
  }

  const notices = (thread) =>
    h(
      "div.notices",
      thread.status === "ending" && ending(thread),
      thread.status === "failed" && outcome(thread),
      cautions(thread),
    );

  return { buttons, notices };
}

function outcome({ role, outcome, reason = "" }) {
  const why = h("bdi", start(reason, REASON_SHOWN));
  if (!outcome) return h("p.notice.bad", "This task failed, and has no receipt. ", why);
  const isOwnDoing = (outcome === "declined") === (role === "inbound");
  return h("p.notice", `${isOwnDoing ? "You" : "They"} ${outcome} this task, so it has no receipt. `, why);
}

const cautions = ({ status, waiting, hasUnsigned, repeated_request, warnings = [] }) => [
  status !== "done" && warnings.map((warning) => h("p.notice.warn", sentence(warning))),
  repeated_request &&
    h("p.notice.warn", "This signed request was seen before under another id. Someone may be replaying it."),
  waiting &&
    h(
      "details.notice.warn",
      h("summary", "Something here has not reached the hub. It is saved, and goes out by itself."),
      h("p", sentence(waiting)),
    ),
  hasUnsigned &&
    h(
      "small",
      "Anyone could have written an unsigned message, or attached the files of an unsigned request.",
    ),
];
