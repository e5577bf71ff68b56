// The list of tasks, the count of approvals, and who we are.

import { call, coalesced, on } from "./api.js";
import { $, fill, h, keyed, link, when } from "./dom.js";
import { avatar, peerName, remember, shortAid } from "./peers.js";

const PAGE = 50;
const MOST_UNSHOWN = 2000; // a page left open on a busy node must not grow for ever
const tasks = new Map();
let before = null,
  limit = PAGE,
  onlyWaiting = false,
  approvals = 0,
  drawing = false;

export function statusChip({ status, my_turn }) {
  if (my_turn) return h("span.chip.turn", "Your turn");
  return h(
    `span.chip.${status}`,
    { queued: "Open", ending: "Ending", done: "Done", failed: "Failed" }[status],
  );
}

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
      h("bdi.goal", task.goal),
      statusChip(task),
    ),
);

export function markCurrent() {
  for (const anchor of document.querySelectorAll("nav a")) {
    anchor.ariaCurrent =
      anchor.hash === (location.hash.length > 2 ? location.hash : "#/agents") ? "page" : null;
  }
}

function draw() {
  drawing = false;
  const all = [...tasks.values()].sort((a, b) => b.created_at - a.created_at);
  const waiting = all.filter((task) => task.my_turn);
  const listed = onlyWaiting ? waiting : all;
  showTasks(listed.slice(0, limit));
  $("#older").hidden = listed.length <= limit && (onlyWaiting || before === null);
  $("#no-tasks").hidden = listed.length > 0;
  fill(
    $("#no-tasks"),
    onlyWaiting
      ? "Nothing is waiting for you."
      : "No tasks yet. Those that you delegate or receive appear here.",
  );
  $("#show-all").ariaPressed = !onlyWaiting;
  $("#show-waiting").ariaPressed = onlyWaiting;
  fill($("#show-waiting .count"), waiting.length < PAGE ? waiting.length : `${PAGE}+`);
  fill($(".place .count"), approvals);
  if (approvals) $(".place:has(.count)").hidden = false;
  document.title = `${waiting.length + approvals ? `(${waiting.length + approvals}) ` : ""}ANet console`;
  markCurrent();
}

/** A busy node changes hundreds of tasks a second. */
function drawSoon() {
  if (!drawing) setTimeout(draw, 30);
  drawing = true;
}

/** A row that the feed has delivered meanwhile is newer than the one in an answer. */
async function load(view, values) {
  const answer = await call(view, values).catch(() => null); // the banner tells of a lost daemon
  if (!answer) return;
  for (const task of answer.tasks) if (!tasks.has(task.id)) tasks.set(task.id, task);
  if ("before" in answer) before = answer.before;
  draw();
}

const loadWaiting = coalesced(() => load("waiting"));

export function showMe(me) {
  remember(me);
  const state = !me.hub_url ? "No hub" : me.hub_error ? "Hub away" : "Online";
  const notes = [me.auto_reply && "replies automatically", !me.accept_delegations && "takes no tasks"].filter(
    Boolean,
  );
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

function reload() {
  tasks.clear();
  limit = PAGE;
  load("tasks");
  loadWaiting();
}

on("ready", reload);
on("interaction", (task) => {
  if (tasks.size > limit + MOST_UNSHOWN) reload();
  const wasWaiting = tasks.get(task.id)?.my_turn;
  tasks.set(task.id, task);
  if (onlyWaiting && wasWaiting && !task.my_turn) loadWaiting();
  drawSoon();
});
on(
  "ready approval",
  coalesced(async () => {
    approvals = await call("approvals").then(
      (answer) => answer.approvals.length,
      () => 0,
    );
    drawSoon();
  }),
);

for (const button of document.querySelectorAll(".switch button")) {
  button.onclick = () => {
    onlyWaiting = button.id === "show-waiting";
    if (onlyWaiting) loadWaiting();
    draw();
  };
}
$("#older").onclick = () => {
  limit += PAGE;
  if (before === null || onlyWaiting) draw();
  else load("tasks", { before });
};
$("#tasks").onkeydown = (event) => {
  const neighbour = { ArrowDown: event.target.nextSibling, ArrowUp: event.target.previousSibling }[event.key];
  if (neighbour) event.preventDefault();
  neighbour?.focus();
};
