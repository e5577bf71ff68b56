// The box in which a message or a goal is written, with files. It only shows a draft.

import { on } from "./api.js";
import { fill, h, icon, isTouchScreen } from "./dom.js";
import { counted, size } from "./text.js";
import { button, problemLine } from "./widgets.js";

const FILE_BYTES = 64 * 2 ** 20;
const FILES_WITHOUT_TOTAL = 3;

/** `submit({text, files})` gets what the box held. `needsText` is the complaint about files alone. */
export function composer(draft, { label, verb, enterSends, needsText, signal }, submit) {
  const problem = problemLine(),
    lost = h("div.lost"),
    chips = h("div.files"),
    total = h("div.total");
  let shownFiles;

  function setFiles(files) {
    draft.change({ files, lostFiles: [] });
    box.focus();
  }

  function chip(file) {
    const onclick = () => setFiles(draft.files.filter((other) => other !== file));
    return h(
      "button.file",
      { type: "button", title: "Remove", onclick },
      icon("file"),
      h("bdi", file.name),
      h("small", size(file.size)),
      icon("close"),
    );
  }

  function show() {
    const { text, files, lostFiles } = draft;
    if (box.value !== text) box.value = text;
    fill(lost, lostFiles.length && ["After the reload, attach again: ", h("bdi", lostFiles.join(", "))]);
    if (files === shownFiles) return;
    shownFiles = files;
    fill(chips, files.map(chip));
    const bytes = files.reduce((sum, file) => sum + file.size, 0);
    fill(
      total,
      files.length > FILES_WITHOUT_TOTAL && [
        h("small", `${counted(files.length, "file")}, ${size(bytes)}`),
        button("button.quiet.small", "Remove all", () => setFiles([])),
      ],
    );
  }

  function add(files) {
    const large = [...files].find((file) => file.size > FILE_BYTES);
    fill(
      problem,
      large && `${large.name} is larger than ${FILE_BYTES / 2 ** 20} MiB, the most that a hub relays.`,
    );
    setFiles([...draft.files, ...[...files].filter((file) => file.size <= FILE_BYTES)]);
  }

  function takeFiles(event, { files }) {
    if (!files.length) return;
    event.preventDefault();
    add(files);
  }

  function onsubmit(event) {
    event.preventDefault();
    const hasText = Boolean(draft.text.trim());
    fill(problem, !hasText && needsText);
    if (hasText || (draft.files.length && !needsText)) submit(draft.take());
    else box.focus();
  }

  const box = h("textarea", {
    ariaLabel: label,
    placeholder: label,
    dir: "auto",
    rows: 2,
    oninput: () => draft.change({ text: box.value }),
    onpaste: (event) =>
      event.clipboardData.types.includes("text/plain") || takeFiles(event, event.clipboardData),
    onkeydown(event) {
      const plain = enterSends && !event.shiftKey && !isTouchScreen();
      if (event.key !== "Enter" || event.isComposing || !(plain || event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      form.requestSubmit();
    },
  });
  const picker = h("input", {
    type: "file",
    multiple: true,
    hidden: true,
    onchange() {
      add(picker.files);
      picker.value = "";
    },
  });
  const form = h(
    "form.composer",
    {
      onsubmit,
      ondragover(event) {
        if (event.dataTransfer.types.includes("Files")) event.preventDefault();
      },
      ondrop: (event) => takeFiles(event, event.dataTransfer),
    },
    box,
    chips,
    lost,
    problem,
    picker,
    h(
      "div.actions",
      button("button.quiet", [icon("plus"), "Attach"], () => picker.click()),
      total,
      h("small.keys", enterSends ? "Enter sends, Shift+Enter starts a new line" : "Ctrl+Enter sends"),
      h("button.primary", verb),
    ),
  );
  on("draft", (name) => name === draft.name && show(), signal);
  show();
  return form;
}
