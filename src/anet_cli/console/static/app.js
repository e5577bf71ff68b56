// Signing in, and choosing the view that the address names.

import { agentView } from "./agent.js";
import { agentsView } from "./agents.js";
import { call, coalesced, follow, on, signIn } from "./api.js";
import { approvalsView } from "./approvals.js";
import { $, fill, h } from "./dom.js";
import { hasSession, ownCommand } from "./session.js";
import { drawSidebar, showMe } from "./sidebar.js";
import { threadView } from "./thread.js";
import { sentence } from "./widgets.js";

const VIEWS = new Map([
  ["agents", agentsView],
  ["agent", agentView],
  ["task", threadView],
  ["approvals", approvalsView],
]);
const STATUS_MS = 5000; // the hub's health is not on the change feed
const STATUS_PAUSE_MS = 500;
let leaving, // aborts when the user leaves the view on screen
  shownAt = "",
  connected = false;

function route() {
  shownAt = location.hash;
  const [, place, encoded = ""] = shownAt.split("/");
  let id = encoded;
  try {
    id = decodeURIComponent(encoded);
  } catch {
    // Typed by hand; the view will say that it knows no such id.
  }
  const first = !leaving;
  leaving?.abort();
  leaving = new AbortController();
  $("#app").classList.toggle("home", !VIEWS.has(place));
  fill($("main"), (VIEWS.get(place) ?? agentsView)(id, leaving.signal));
  if (!first) $("main").focus();
  drawSidebar();
}

function lock(because) {
  fill($("#locked-because"), because);
  fill($("#locked pre"), ownCommand("anet console"));
  $("#any-identity").hidden = hasSession();
  $("#locked").hidden = false;
}

/** Only a change is shown, so that a screen reader does not repeat it. */
function showTrouble(banner) {
  if ($("#banner").textContent !== (banner?.textContent ?? "")) fill($("#banner"), banner);
}

const refreshMe = coalesced(async () => {
  const me = connected && (await call("me").catch(() => null));
  if (!me || !connected) return;
  showMe(me);
  showTrouble(
    me.hub_error &&
      h(
        "details",
        h("summary", "The hub is away. What you send is kept until it is back."),
        sentence(me.hub_error),
      ),
  );
}, STATUS_PAUSE_MS);

async function enter() {
  const secret = location.hash.match(/^#secret=([\w-]+)/)?.[1];
  if (!secret)
    return leaving ? route() : hasSession() ? follow() : lock("It opens only with a one-time link.");
  history.replaceState(null, "", `/console${shownAt}`);
  try {
    const isAnotherIdentity = await signIn(secret);
    if (isAnotherIdentity) return location.replace("/console");
  } catch (error) {
    if (!hasSession()) return lock(sentence(error.message));
  }
  follow();
}

on("ready", () => {
  connected = $("#locked").hidden = true;
  $("#app").hidden = false;
  if (!leaving) route();
});
on("ready settings delivery", refreshMe);
on("lost", (error) => {
  connected = false;
  if (!leaving) return lock(sentence(error.message));
  // The page stays, and with it whatever was being written.
  const advice = error.status === 401 && [
    " ",
    sentence("run `anet console --url` and open the link in this tab"),
  ];
  showTrouble(h("p", sentence(error.message), advice));
});
setInterval(() => document.hidden || refreshMe(), STATUS_MS);

addEventListener("hashchange", enter);
addEventListener("keydown", (event) => {
  if (
    event.key !== "/" ||
    event.ctrlKey ||
    event.metaKey ||
    event.target.closest("input, textarea, select, dialog")
  )
    return;
  event.preventDefault();
  history.pushState(null, "", "#/agents");
  enter().then(() => $("main input[type=search]")?.focus());
});
enter();
