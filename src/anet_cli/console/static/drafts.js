// What is being written for each task or agent, and what is on its way to the daemon.
//
// All of it lives here and not in a view, so it outlasts navigation. Sending moves a text out of the box
// at once and gives it an id, with which the daemon stores it once however often it is tried.

import { reportElsewhere } from "./actions.js";
import { announce, call, on, send } from "./api.js";
import { keep, kept, keptNames } from "./session.js";
import { link } from "./widgets.js";

const drafts = new Map();
const RELOADED = "the page was reloaded while this was being sent";

const newId = (prefix) => `${prefix}_${crypto.randomUUID().replaceAll("-", "")}`;

/** A page cannot keep files across a reload, only their names. */
const storable = ({ text, files, lostFiles }) => ({
  text,
  files: [],
  lostFiles: [...lostFiles, ...files.map((file) => file.name)],
});

class Draft {
  text = "";
  files = [];
  lostFiles = [];
  /** In order: `{id, text, files, lostFiles, state, problem?}`, and `provider` if it starts the task. */
  outgoing = [];

  constructor(name) {
    this.name = name;
    this.interaction_id = name.replace("draft task ", "");
    Object.assign(this, kept(name));
  }

  get isEmpty() {
    return !this.text && !this.files.length && !this.lostFiles.length;
  }

  change(changes = {}) {
    Object.assign(this, changes);
    const outgoing = this.outgoing.map((item) => ({
      ...item,
      ...storable(item),
      state: "failed",
      problem: item.problem ?? RELOADED,
    }));
    keep(this.name, (!this.isEmpty || outgoing.length) && { ...storable(this), outgoing });
    announce("draft", this.name);
  }

  /** Empty the box, and return what was in it. */
  take() {
    const { text, files } = this;
    this.change({ text: "", files: [], lostFiles: [] });
    return { text, files };
  }

  /** Put something that was not sent back in the box, ahead of what has been written since. */
  restore({ text, files, lostFiles }) {
    this.change({
      text: [text, this.text].filter(Boolean).join("\n"),
      files: [...files, ...this.files],
      lostFiles: [...lostFiles, ...this.lostFiles],
    });
  }

  send(content, id = newId("msg")) {
    this.outgoing.push({ ...content, id, lostFiles: [], state: "queued", created_at: Date.now() });
    this.#sendNext();
  }

  retry() {
    for (const item of this.outgoing)
      if (item.state === "failed" && !item.lostFiles.length)
        Object.assign(item, { state: "queued", problem: undefined });
    this.#sendNext();
  }

  /** The daemon has stored these. Its answer can be seconds later, since it waits for the hub. */
  settle(ids) {
    if (!this.outgoing.some(({ id }) => ids.includes(id))) return;
    this.outgoing = this.outgoing.filter(({ id }) => !ids.includes(id));
    this.#sendNext();
  }

  /** After a lost answer or a reload, only the daemon knows whether something was stored. */
  async reconcile() {
    if (!this.outgoing.length) return;
    const thread = await call("thread", { interaction_id: this.interaction_id }).catch(() => null);
    if (thread) this.settle(thread.stored);
  }

  /** Stop trying, and return all that is not on its way. */
  takeBack() {
    const taken = this.outgoing.filter(({ state }) => state !== "sending");
    this.change({ outgoing: this.outgoing.filter((item) => !taken.includes(item)) });
    return taken;
  }

  /** One at a time, and nothing overtakes one that has failed. */
  #sendNext() {
    const [next] = this.outgoing;
    if (next?.state === "queued") this.#deliver(next);
    this.change();
  }

  async #deliver(item) {
    const { interaction_id } = this,
      { id, text, files, provider } = item;
    item.state = "sending";
    try {
      if (provider) await send("delegate", { interaction_id, provider, goal: text }, files);
      else await send("message", { interaction_id, body: text, message_id: id }, files);
      this.settle([id]);
    } catch (error) {
      const isRefusal = Boolean(error.status);
      if (!isRefusal) await this.reconcile();
      Object.assign(item, { state: "failed", problem: error.message });
      this.change();
      const place = link("task", interaction_id);
      if (location.hash !== place && this.outgoing.includes(item))
        reportElsewhere(place, `a ${provider ? "task" : "message"} was not sent: ${error.message}`);
    }
  }
}

function draft(name) {
  if (!drafts.has(name)) drafts.set(name, new Draft(name));
  return drafts.get(name);
}

export const taskDraft = (interaction_id) => draft(`draft task ${interaction_id}`);
export const agentDraft = (aid) => draft(`draft agent ${aid}`);

/** The drafts of the tasks that have any, be it from before a reload. */
export function taskDrafts() {
  keptNames("draft task ").forEach(draft);
  return [...drafts.values()].filter(({ name }) => name.startsWith("draft task "));
}

/** Start a task, and return its id before anything is sent. */
export function delegate(provider, content) {
  const interaction_id = newId("ix");
  taskDraft(interaction_id).send({ ...content, provider }, interaction_id);
  return interaction_id;
}

on("ready", () => taskDrafts().forEach((each) => each.reconcile()));
addEventListener("beforeunload", (event) => {
  const isSending = ({ outgoing }) => outgoing[0]?.state === "sending";
  if ([...drafts.values()].some(isSending)) event.preventDefault();
});
