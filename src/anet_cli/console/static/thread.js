// One task: its conversation, the steps that end it, and then its receipt.

import { attachment, call, coalesced, on, send } from "./api.js";
import { composer } from "./composer.js";
import {
  attempt,
  backLink,
  confirmThen,
  download,
  failure,
  fill,
  h,
  icon,
  keyed,
  link,
  problemLine,
  sentence,
  size,
  when,
} from "./dom.js";
import { avatar, peerName, shortAid } from "./peers.js";
import { receiptPanel } from "./receipt.js";
import { statusChip } from "./sidebar.js";

const LONG_TEXT = 5000;
const SIGNING = "You will sign a receipt for the conversation as it then stands.";

function text(body) {
  const element = h("p.text", { dir: "auto" }, body.slice(0, LONG_TEXT));
  if (body.length <= LONG_TEXT) return element;
  const more = h(
    "button.quiet",
    { onclick: () => (fill(element, body), more.remove()) },
    `Show all ${body.length.toLocaleString()} characters`,
  );
  return [element, more];
}

const ACTIONS = {
  end_request: "proposed the end",
  end_accept: "accepted the end",
  end_withdraw: "withdrew the proposal to end",
  cancel: "cancelled the task",
};

function message({ from, kind, body, attachments = [], created_at, undelivered }, interaction_id) {
  const who = from === "me" ? "You" : "They";
  const problem = problemLine();
  fill(problem, undelivered && sentence(`not delivered: ${undelivered}`));
  if (kind !== "text")
    return h(
      "div.event",
      `${who} ${ACTIONS[kind]} · `,
      when(created_at),
      problem,
    );
  const files = attachments.map(({ name, cid, size: bytes }) => {
    const onclick = attempt(problem, async () => download(await attachment({ interaction_id, cid }), name));
    return h(
      "button.file",
      { onclick, title: "Download" },
      icon("file"),
      h("bdi", name),
      h("small", size(bytes)),
      icon("download"),
    );
  });
  return h(
    `div.message.${from}`,
    h("span.spoken", `${who} wrote:`),
    body && h("div.bubble", text(body)),
    h("div.files", files),
    when(created_at),
    problem,
  );
}

function heading({ interaction_id, role, peer, status, end_req_by }) {
  const inbound = role === "inbound",
    open = status === "queued" || status === "ending";
  const end = () =>
    confirmThen(() => call("end", { interaction_id }), {
      title: "End this task?",
      verb: "Propose the end",
      body: h(
        "p",
        inbound
          ? `The requester is asked to agree. ${SIGNING}`
          : "The provider is asked to agree, and then signs a receipt for the conversation.",
      ),
    });
  function decline() {
    const reason = h("input", { ariaLabel: "Reason", placeholder: "Reason, for the requester (optional)" });
    confirmThen(() => call("decline", { interaction_id, reason: reason.value }), {
      title: "Decline this task?",
      verb: "Decline",
      body: [h("p", "It ends at once, without a receipt."), reason],
    });
  }
  return h(
    "header",
    backLink(),
    avatar(peer),
    h(
      "div.titles",
      h(
        "h1",
        h("span.direction", inbound ? "From " : "To "),
        h("a", { href: link("agent", peer) }, peerName(peer)),
      ),
      shortAid(peer),
    ),
    statusChip({ status }),
    open && inbound && h("button", { onclick: decline }, "Decline"),
    open && !end_req_by && h("button", { onclick: end }, "End task"),
  );
}

/** What stands between the messages and the composer. */
function notices({
  interaction_id,
  role,
  status,
  end_req_by,
  end_acc_by,
  waiting,
  reason,
  signed,
  repeated_request,
  warnings = [],
}) {
  const inbound = role === "inbound",
    ending = status === "ending",
    problem = problemLine();
  const accept = attempt(problem, () => call("accept_end", { interaction_id }));
  return h(
    "div.notices",
    status !== "done" && warnings.map((warning) => h("p.notice.warn", sentence(warning))),
    repeated_request &&
      h(
        "p.notice.warn",
        "This signed request was seen before under another id. Someone may be replaying it.",
      ),
    waiting &&
      h(
        "p.notice.warn",
        sentence(`not at the hub yet: ${waiting}`),
        " It is saved, and the daemon keeps trying.",
      ),
    status === "failed" &&
      h("p.notice.bad", "This task failed, and has no receipt. ", h("bdi", reason?.slice(0, 500))),
    ending && end_req_by === "them" && !end_acc_by
      ? h(
          "div.notice.ask",
          h(
            "div",
            "They propose to end the task. ",
            inbound ? SIGNING : "If you accept, they sign a receipt.",
            problem,
          ),
          h("button.primary", { onclick: accept }, "Accept the end"),
        )
      : ending &&
          h("p.notice", end_acc_by ? "Waiting for the receipt…" : "Waiting for them to accept the end…"),
    inbound &&
      !signed &&
      status === "queued" &&
      h("small", "This peer signs only its request, so its later messages rest on the hub’s word."),
  );
}

export function threadView(interaction_id, signal) {
  const head = h("div"),
    foot = h("div"),
    log = h("div.messages", { role: "log", ariaLabel: "Messages" });
  const scroller = h("div.scroll.talk", { tabIndex: 0, role: "region", ariaLabel: "Conversation" }, log);
  const form = composer(
    `task ${interaction_id}`,
    { label: "Write a message", verb: "Send", enterSends: true },
    (body, files, id) => send("message", { interaction_id, body, message_id: `msg_${id}` }, files),
  );
  const body = h("div.thread", h("div.conversation", scroller, h("div.below", foot, form)));
  const view = h("div.view");
  const showHead = keyed(head, () => 0, heading),
    showFoot = keyed(foot, () => 0, notices);
  const showMessages = keyed(
    log,
    (_, index) => index,
    (entry) => message(entry, interaction_id),
  );
  let receipt,
    count = 0;

  function show({ messages, updated_at, goal, ...thread }) {
    const first = !view.contains(body),
      { role, peer, status, end_req_by } = thread;
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
    if (first) fill(view, head, body);
    showHead([{ interaction_id, role, peer, status, end_req_by }]);
    showMessages(messages);
    showFoot([thread]);
    // An unsent draft stays in sight even if the task has just ended.
    form.hidden = (status === "done" || status === "failed") && !form.querySelector("textarea").value;
    if (status === "done") {
      if (!receipt) body.append((receipt = receiptPanel(thread)).element);
      receipt.load();
    }
    if (first || atEnd || (messages.length > count && messages.at(-1).from === "me"))
      scroller.scrollTop = scroller.scrollHeight;
    if (first && document.activeElement.tagName === "MAIN" && matchMedia("(pointer: fine)").matches)
      form.querySelector("textarea").focus();
    count = messages.length;
  }

  const load = coalesced(() =>
    call("thread", { interaction_id, refresh: false }).then(
      ({ thread }) => show(thread),
      (error) =>
        view.contains(body) ||
        fill(
          view,
          h("header", backLink(), h("h1", "Task")),
          failure("This task cannot be shown", error, load),
        ),
    ),
  );
  on("interaction", (task) => task.id === interaction_id && load(), signal);
  on("ready", load, signal);
  load();
  return view;
}
