// The list of tasks with its search, the count of approvals, and who we are.

import { call, coalesced, on } from "./api.js";
import { $, fill, h, keyed } from "./dom.js";
import { taskDrafts } from "./drafts.js";
import { avatar, peerName, remember, shortAid } from "./peers.js";
import { start } from "./text.js";
import { link, standingChip, when } from "./widgets.js";

const PAGE = 50;
const GOAL_SHOWN = 200;
const PAUSE_MS = 100; // a busy node changes hundreds of tasks a second
const search = $("#task-search"),
  filter = $("#task-status");
let listed, // the daemon's last answer, with what was asked
  limit = PAGE,
  approvals = 0;

const showTasks = keyed(
  $("#tasks"),
  (task) => task.id,
  (task) =>
    h(
      "a.task",
      { href: link("task", task.id) },
      avatar(task.peer),
      h("span.who", h("span.direction", task.role === "inbound" ? "From " : "To "), peerName(task.peer)),
      when(task.created_at),
      h("span.goal", task.hasDraft && h("b", "Draft · "), h("bdi", start(task.goal, GOAL_SHOWN))),
      standingChip(task.standing),
    ),
);

function markCurrent() {
  for (const anchor of document.querySelectorAll("nav a")) {
    anchor.ariaCurrent =
      anchor.hash === (location.hash.length > 2 ? location.hash : "#/agents") ? "page" : null;
  }
}

/** The daemon's tasks, with what only this page knows: drafts, and what the daemon does not have yet. */
function rows() {
  const stored = new Map(listed.tasks.map((task) => [task.id, { ...task }])),
    unstored = [];
  for (const { interaction_id: id, isEmpty, outgoing } of taskDrafts()) {
    const [next] = outgoing,
      task = stored.get(id);
    if (task) {
      task.hasDraft = !isEmpty && location.hash !== link("task", id);
      if (next?.state === "failed") task.standing = "unsent";
    } else if (next?.provider) {
      const standing = next.state === "failed" ? "unsent" : "sending";
      unstored.push({ id, peer: next.provider, goal: next.text, created_at: next.created_at, standing });
    }
  }
  return [...unstored, ...stored.values()];
}

function whyEmpty({ query, status }) {
  if (!query && status === "my_turn") return "Nothing is waiting for you.";
  if (query || status) return "No task matches.";
  return "No tasks yet. Those that you delegate or receive appear here.";
}

export function drawSidebar() {
  if (!listed) return;
  const shown = rows(),
    needed = listed.my_turn + approvals;
  showTasks(shown);
  $("#older").hidden = !listed.has_more;
  $("#no-tasks").hidden = shown.length > 0;
  fill($("#no-tasks"), whyEmpty(listed));
  $("#my-turn").ariaPressed = filter.value === "my_turn";
  fill($("#my-turn .count"), listed.my_turn);
  fill($("#approvals .count"), approvals);
  document.title = `${needed ? `(${needed}) ` : ""}ANet console`;
  markCurrent();
}

/** The daemon alone decides what matches and whose turn it is, so each change asks it again. */
const load = coalesced(async () => {
  const wanted = { query: search.value.trim(), status: filter.value || null };
  const answer = await call("tasks", { ...wanted, limit }).catch(() => null); // the banner tells why
  if (!answer) return;
  listed = { ...answer, ...wanted };
  drawSidebar();
}, PAUSE_MS);

const loadApprovals = coalesced(async () => {
  const answer = await call("approvals").catch(() => null);
  if (!answer) return;
  approvals = answer.approvals.filter(({ decision }) => !decision).length;
  if (answer.approvals.length) $("#approvals").hidden = false;
  drawSidebar();
});

function searchAgain() {
  limit = PAGE;
  $("nav .scroll").scrollTop = 0;
  load();
}

export function showMe(me) {
  remember(me);
  const state = !me.hub_url ? "No hub" : me.hub_error ? "Hub away" : "Online";
  const notes = [
    me.auto_reply && "replies automatically",
    !me.accept_delegations && "takes no tasks",
    me.waiting_to_send && `${me.waiting_to_send} waiting to be sent`,
  ].filter(Boolean);
  showIdentity([{ aid: me.aid, name: me.name, hub: me.hub_url, state, notes }]);
}

const showIdentity = keyed(
  $("#me"),
  () => "me",
  ({ aid, hub, state, notes }) =>
    h(
      "div.identity",
      avatar(aid),
      h(
        "div",
        peerName(aid),
        h("div", { title: aid }, shortAid(aid)),
        notes.length && h("small", notes.join(", ")),
      ),
      h(`span.state.${state === "Online" ? "good" : "bad"}`, { title: hub }, state),
    ),
);

on("ready interaction name pruned", load);
on("ready approval", loadApprovals);
on("draft", drawSidebar);

search.oninput = filter.onchange = searchAgain;
$("#my-turn").onclick = () => {
  filter.value = filter.value === "my_turn" ? "" : "my_turn";
  searchAgain();
};
$("#older").onclick = () => {
  limit += PAGE;
  load();
};
$("#tasks").onkeydown = (event) => {
  const neighbour = { ArrowDown: event.target.nextSibling, ArrowUp: event.target.previousSibling }[event.key];
  if (neighbour) event.preventDefault();
  neighbour?.focus();
};
