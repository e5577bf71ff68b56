// Writing a message or a goal, with files.

import { attempt, fill, h, icon, problemLine, size } from "./dom.js";

const FILE_BYTES = 64 * 2 ** 20;
const drafts = new Map();

/**
 * `deliver(text, files, id)` sends. The id changes only with the draft, so sending again after a lost
 * answer cannot deliver twice. The draft is kept under `key` until it has been sent.
 */
export function composer(key, { label, verb, enterSends }, deliver) {
  if (!drafts.has(key)) drafts.set(key, { text: "", files: [], id: null });
  const draft = drafts.get(key),
    problem = problemLine(),
    chips = h("div.files");

  function setFiles(files) {
    Object.assign(draft, { files, id: null });
    showFiles();
  }

  function showFiles() {
    fill(
      chips,
      draft.files.map((file) => {
        const onclick = () => (setFiles(draft.files.filter((other) => other !== file)), box.focus());
        return h(
          "button.file",
          { type: "button", title: "Remove", onclick },
          icon("file"),
          h("bdi", file.name),
          h("small", size(file.size)),
          icon("close"),
        );
      }),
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

  const onsubmit = attempt(problem, async () => {
    const { text, files } = draft;
    if (!text.trim() && !files.length) return box.focus();
    draft.id ??= crypto.randomUUID().replaceAll("-", "");
    await deliver(text, files, draft.id);
    // What was added while this was on its way stays.
    box.value = draft.text = draft.text.startsWith(text) ? draft.text.slice(text.length) : draft.text;
    setFiles(draft.files.filter((file) => !files.includes(file)));
  });

  const box = h("textarea", {
    ariaLabel: label,
    placeholder: label,
    value: draft.text,
    dir: "auto",
    rows: 2,
    oninput: () => Object.assign(draft, { text: box.value, id: null }),
    onpaste: (event) =>
      event.clipboardData.types.includes("text/plain") || takeFiles(event, event.clipboardData),
    onkeydown(event) {
      const plain = enterSends && !event.shiftKey && matchMedia("(pointer: fine)").matches;
      if (event.key !== "Enter" || event.isComposing || !(plain || event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      form.requestSubmit();
    },
  });
  const picker = h("input", {
    type: "file",
    multiple: true,
    hidden: true,
    onchange: () => (add(picker.files), (picker.value = "")),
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
    problem,
    picker,
    h(
      "div.actions",
      h("button.quiet", { type: "button", onclick: () => picker.click() }, icon("plus"), "Attach"),
      h("small.keys", enterSends ? "Enter sends, Shift+Enter starts a new line" : "Ctrl+Enter sends"),
      h("button.primary", verb),
    ),
  );
  showFiles();
  return form;
}
