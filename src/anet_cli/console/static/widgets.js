// Small parts that several views use.

import { fill, h, icon } from "./dom.js";
import { ownCommand } from "./session.js";
import { counted, fileName, start } from "./text.js";

const LONG_TEXT = 5000;

export const link = (place, id) => `#/${place}/${encodeURIComponent(id)}`;
export const backLink = () => h("a.back", { href: "#/", ariaLabel: "Back to tasks" }, icon("back"));
export const button = (selector, label, onclick) => h(selector, { type: "button", onclick }, label);
export const empty = (title, ...more) => h("div.empty", h("h2", title), more);
export const problemLine = () => h("p.problem", { role: "alert" });

export const stars = (rating) =>
  h(
    "span.stars",
    { role: "img", ariaLabel: `${rating} of 5` },
    "★".repeat(rating),
    h("i", "★".repeat(5 - rating)),
  );

const STANDINGS = {
  my_turn: "Your turn",
  queued: "Open",
  ending: "Ending",
  done: "Done",
  declined: "Declined",
  cancelled: "Cancelled",
  failed: "Failed",
  sending: "Sending",
  unsent: "Not sent",
};
export const standingChip = (standing) => h(`span.chip.${standing}`, STANDINGS[standing]);

/** The daemon's messages start in lower case and mark commands with backticks. */
export function sentence(message) {
  const text = message.charAt(0).toUpperCase() + message.slice(1) + (/[.?]$/.test(message) ? "" : ".");
  return text.split("`").map((part, index) => (index % 2 ? h("code", ownCommand(part)) : part));
}

export const failure = (title, error, retry) =>
  empty(title, h("p", { role: "alert" }, sentence(error.message)), button("button", "Try again", retry));

/** A text of any length. The rest of a long one is a click away. */
export function paragraph(text, length = LONG_TEXT) {
  const element = h("p.text", { dir: "auto" }, text.length > length ? start(text, length) : text);
  if (text.length <= length) return element;
  const more = button("button.quiet", `Show all ${counted(text.length, "character")}`, () => {
    fill(element, text);
    more.remove();
  });
  return [element, more];
}

export function copyButton(text, what) {
  const said = h("span", { role: "status" });
  async function onclick() {
    const outcome = await navigator.clipboard.writeText(text).then(
      () => "Copied",
      () => "The browser did not allow it",
    );
    fill(said, outcome);
    setTimeout(() => fill(said), 3000);
  }
  const label = `Copy ${what}`;
  return h("button.quiet.small", { onclick, ariaLabel: label, title: label }, icon("copy"), said);
}

/** Whatever the bytes are, the browser is told only to save them. */
export function download(data, name) {
  const href = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  h("a", { href, download: fileName(name) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

export function when(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return null;
  const today = date.toDateString() === new Date().toDateString();
  return h(
    "time",
    { dateTime: date.toISOString(), title: date.toLocaleString() },
    (today ? TIME : DAY).format(date),
  );
}
