// One task: its conversation, and then its receipt.

import { call, coalesced, on } from "./api.js";
import { composer } from "./composer.js";
import { fill, h, isTouchScreen, keyed } from "./dom.js";
import { agentDraft, taskDraft } from "./drafts.js";
import { outgoingMessage, storedMessage } from "./messages.js";
import { avatar, peerName, shortAid } from "./peers.js";
import { receiptPanel } from "./receipt.js";
import { isOpen, steps } from "./steps.js";
import { backLink, copyButton, failure, link, paragraph, problemLine, standingChip } from "./widgets.js";

const NEAR_END_PX = 80;

/** A task of ours that the daemon does not have yet. */
const unsentThread = ({ provider, state }) => ({
  role: "outbound",
  peer: provider,
  standing: state === "failed" ? "unsent" : "sending",
  messages: [],
});

const parties = ({ role, peer }) => [
  avatar(peer),
  h(
    "div.titles",
    h(
      "h1",
      h("span.direction", role === "inbound" ? "From " : "To "),
      h("a", { href: link("agent", peer) }, peerName(peer)),
    ),
    shortAid(peer),
  ),
];

export function threadView(interaction_id, signal) {
  const draft = taskDraft(interaction_id),
    problem = problemLine();
  let stored, // the daemon's last answer
    unsent = [], // what is on its way, and not in that answer
    receipt;

  const { buttons, notices } = steps({ interaction_id, latest: () => stored, problem, signal });
  const [head, foot, view] = [h("div"), h("div"), h("div.view")];
  const log = h("div.messages", { role: "log", ariaLabel: "Messages" });
  const scroller = h("div.scroll.talk", { tabIndex: 0, role: "region", ariaLabel: "Conversation" }, log);
  const form = composer(draft, { label: "Write a message", verb: "Send", enterSends: true, signal }, send);
  const idLine = h("div.task-id", "Task ", h("code", interaction_id), copyButton(interaction_id, "task id"));
  const body = h("div.thread", h("div.conversation", idLine, scroller, h("div.below", foot, problem, form)));

  const showHead = keyed(
    head,
    () => 0,
    (thread) => h("header", backLink(), parties(thread), standingChip(thread.standing), buttons(thread)),
  );
  const showFoot = keyed(foot, () => 0, notices);
  const showLog = keyed(log, (entry, index) => entry.id ?? index, logEntry);

  function logEntry(entry) {
    if (entry.args) return h("div.message.arguments", h("small", "Arguments"), paragraph(entry.args));
    if (entry.id) return outgoingMessage(entry, { retry: () => draft.retry(), edit });
    return storedMessage(entry, interaction_id);
  }

  function send(content) {
    draft.send(content);
    scroller.scrollTop = scroller.scrollHeight;
  }

  /** A task that never began is edited where it was written. */
  function edit() {
    const items = draft.takeBack(),
      { provider } = items[0];
    for (const item of items.toReversed()) (provider ? agentDraft(provider) : draft).restore(item);
    if (provider) location.replace(link("agent", provider));
    else form.querySelector("textarea").focus();
  }

  function show() {
    // What the daemon has just taken stays on screen until an answer holds it.
    const taken = unsent.filter((item) => item.state === "sending" && !draft.outgoing.includes(item));
    unsent = [...taken, ...draft.outgoing].filter(({ id }) => !stored?.stored.includes(id));
    const thread = stored ?? (unsent[0]?.provider && unsentThread(unsent[0]));
    if (!thread) return;

    const isFirst = !view.contains(body);
    const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
    const { messages, role, peer, status, standing, end_req_by, pruned, args } = thread;
    if (isFirst) fill(view, head, body);
    showHead([{ role, peer, status, standing, end_req_by }]);
    const entries = [...messages.map((message) => ({ ...message, pruned })), ...unsent];
    showLog(args ? entries.toSpliced(1, 0, { args }) : entries);
    showFoot([noticed(thread)]);
    // What was not sent stays in sight even if the task has just ended.
    const isInUse = !draft.isEmpty || draft.outgoing.length > 0;
    form.hidden = Boolean(stored) && !isOpen(stored) && !isInUse;
    if (status === "done" && !receipt) body.append((receipt = receiptPanel(thread, signal)).element);
    if (isFirst || isAtEnd) scroller.scrollTop = scroller.scrollHeight;
    if (isFirst) queueMicrotask(offerBox);
  }

  /** Only while the user has put the focus nowhere else. */
  function offerBox() {
    if (document.activeElement.tagName === "MAIN" && !isTouchScreen()) form.querySelector("textarea").focus();
  }

  const load = coalesced(async () => {
    try {
      stored = await call("thread", { interaction_id });
    } catch (error) {
      if (view.contains(body)) return; // the banner tells of a lost daemon
      return fill(
        view,
        h("header", backLink(), h("h1", "Task")),
        failure("This task cannot be shown", error, load),
      );
    }
    draft.settle(stored.stored);
    if (signal.aborted) return;
    show();
    receipt?.load(stored);
  });
  on("interaction delivery", (id) => id === interaction_id && load(), signal);
  on("ready pruned", load, signal);
  on("draft", (name) => name === draft.name && show(), signal);
  show();
  load();
  return view;
}

/** Only what the notices show, so that they are not rebuilt under the pointer at every message. */
function noticed(thread) {
  const { role, status, outcome, reason, end_req_by, end_acc_by, waiting, repeated_request, warnings } =
    thread;
  const hasUnsigned = thread.messages.some(({ from, signed }) => from === "them" && !signed);
  return {
    role,
    status,
    outcome,
    reason,
    end_req_by,
    end_acc_by,
    waiting,
    repeated_request,
    warnings,
    hasUnsigned,
  };
}
