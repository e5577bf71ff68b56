// Running what the user asks for. Nothing that ends late moves the user, or touches another view.

import { $, fill, h, icon } from "./dom.js";
import { button, sentence } from "./widgets.js";

/** Tell of a failure in a view that the user has left. It takes no focus, and leads back there. */
export function reportElsewhere(place, message) {
  const dismiss = () => note.remove();
  const note = h(
    "div.notice.bad",
    h("p", sentence(message), " ", h("a", { href: place, onclick: dismiss }, "Go there")),
    h("button.quiet.small", { ariaLabel: "Dismiss", onclick: dismiss }, icon("close")),
  );
  $("#elsewhere").append(note);
}

/** Run `action`, and show its failure in `problem` or, if that has left the page, at the page's top. */
export async function run(problem, action) {
  const place = location.hash;
  fill(problem);
  try {
    await action();
  } catch (error) {
    if (problem.isConnected) fill(problem, sentence(error.message));
    else reportElsewhere(place, `something that you asked for has failed: ${error.message}`);
  }
}

/** A handler that runs `action` once at a time. */
export function attempt(problem, action) {
  let running = false;
  return async ({ currentTarget: control }) => {
    if (running) return;
    control.ariaBusy = running = true;
    await run(problem, action);
    control.ariaBusy = running = false;
  };
}

/**
 * Ask before something that cannot be taken back. The question belongs to a view, and goes when `signal`
 * says that the view has gone. The focus starts on a field or on "Not now", never on the verb.
 */
export function confirmThen(confirmed, { title, verb, body, signal }) {
  function onsubmit(event) {
    event.preventDefault();
    close();
    confirmed();
  }
  function close() {
    dialog.close();
    dialog.remove();
    signal.removeEventListener("abort", close);
  }
  const buttons = h("div.actions", button("button", "Not now", close), h("button.primary", verb));
  const dialog = h(
    "dialog",
    { ariaLabel: title, onclose: close },
    h("form", { onsubmit }, h("h2", title), body, buttons),
  );
  signal.addEventListener("abort", close);
  document.body.append(dialog);
  dialog.showModal();
  dialog.querySelector("input, button").focus();
}
