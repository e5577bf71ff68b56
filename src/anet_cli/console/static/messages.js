// The messages of a conversation, each marked with what the daemon knows of it.

import { attempt } from "./actions.js";
import { attachment } from "./api.js";
import { h, icon } from "./dom.js";
import { counted, size } from "./text.js";
import { button, download, paragraph, problemLine, sentence, when } from "./widgets.js";

const FILES_SHOWN = 3;
const ACTIONS = {
  end_request: "proposed the end",
  end_accept: "accepted the end",
  end_withdraw: "withdrew the proposal to end",
  cancel: "cancelled the task",
};

const mark = (tone, ...words) => h(`span.mark.${tone}`, words);

function ownMark({ waiting, undelivered, refused }) {
  if (undelivered) return mark("bad", sentence(`not sent: ${undelivered}`));
  if (refused) return mark("bad", "They did not store it: ", h("bdi", refused));
  if (waiting) return mark("warn", icon("clock"), "Not at the hub yet");
  return mark("plain", icon("check"), "Sent");
}

const peerMarks = ({ signed, late, refused }) => [
  !signed && mark("warn", "Unsigned"),
  late && mark("warn", "Came after the receipt, which does not cover it"),
  refused && mark("bad", sentence(`not stored: ${refused}`)),
];

/** Many files fold away, so that the conversation stays in view. */
function fileList(files, chip) {
  if (files.length <= FILES_SHOWN) return h("div.files", files.map(chip));
  const bytes = files.reduce((sum, file) => sum + file.size, 0);
  return h(
    "details.many",
    h("summary", `${counted(files.length, "file")}, ${size(bytes)}`),
    h("div.files", files.map(chip)),
  );
}

const fileLabel = (file) => [icon("file"), h("bdi", file.name), h("small", size(file.size))];

export function storedMessage(message, interaction_id) {
  const { from, kind, body, attachments = [], created_at, pruned } = message;
  const who = from === "me" ? "You" : "They";
  const marks = h("div.marks", when(created_at), from === "me" ? ownMark(message) : peerMarks(message));
  if (kind !== "text") return h("div.event", `${who} ${ACTIONS[kind]}`, marks);

  const problem = problemLine();
  function chip(file) {
    if (pruned) return h("span.file", fileLabel(file), h("small", "deleted"));
    const save = async () => download(await attachment({ interaction_id, cid: file.cid }), file.name);
    const onclick = attempt(problem, save);
    return h("button.file", { onclick, title: "Download" }, fileLabel(file), icon("download"));
  }
  return h(
    `div.message.${from}`,
    h("span.spoken", `${who} wrote:`),
    body && h("div.bubble", paragraph(body)),
    fileList(attachments, chip),
    marks,
    problem,
  );
}

/** One that the daemon does not have yet. */
export function outgoingMessage({ text, files, lostFiles, state, problem }, { retry, edit }) {
  const failure = state === "failed" && [
    h("p.problem", { role: "alert" }, sentence(`not sent: ${problem}`)),
    h(
      "div.actions",
      button("button.small", "Edit", edit),
      !lostFiles.length && button("button.small", "Try again", retry),
    ),
  ];
  return h(
    "div.message.me.unsent",
    text.trim() && h("div.bubble", paragraph(text)),
    fileList(files, (file) => h("span.file", fileLabel(file))),
    failure ||
      h("div.marks", mark("warn", icon("clock"), state === "sending" ? "Sending…" : "Waiting its turn")),
  );
}
