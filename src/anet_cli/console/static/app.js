// Signing in, and choosing the view that the address names.

import { agentView, agentsView } from "./agents.js";
import { call, follow, hasSession, on, signIn } from "./api.js";
import { approvalsView } from "./approvals.js";
import { $, fill, h, sentence } from "./dom.js";
import { markCurrent, showMe } from "./sidebar.js";
import { threadView } from "./thread.js";

const VIEWS = new Map([
  ["agents", agentsView],
  ["agent", agentView],
  ["task", threadView],
  ["approvals", approvalsView],
]);
const STATUS_MS = 5000; // the hub's health is not on the change feed
let leaving,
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
  markCurrent();
}

function lock(because) {
  fill($("#locked-because"), because);
  $("#locked").hidden = false;
}

/** Only a change is shown, so that a screen reader does not repeat it. */
function showTrouble(banner) {
  if ($("#trouble").textContent !== (banner?.textContent ?? "")) fill($("#trouble"), banner);
}

async function refreshMe() {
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
}

async function enter() {
  const secret = location.hash.match(/^#secret=([\w-]+)/)?.[1];
  if (!secret)
    return leaving ? route() : hasSession() ? follow() : lock("It opens only with a one-time link.");
  history.replaceState(null, "", `/console${shownAt}`);
  try {
    await signIn(secret);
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
on("ready settings", refreshMe);
on("lost", (error) => {
  connected = false;
  if (!leaving) return lock(sentence(error.message));
  // The page stays, and with it whatever was being written.
  const advice = error.status === 401 && sentence(" Run `anet console --url` and open the link in this tab");
  showTrouble(h("p", sentence(error.message), advice));
});
setInterval(() => document.hidden || refreshMe(), STATUS_MS);

addEventListener("hashchange", enter);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, textarea, dialog"))
    return;
  event.preventDefault();
  history.pushState(null, "", "#/agents");
  enter().then(() => $("input[type=search]")?.focus());
});
enter();
