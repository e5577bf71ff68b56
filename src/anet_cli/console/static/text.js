// Other people's text. Only what could hide in a line or reorder it is spelled out.

const LINE_BREAK = /\r\n|[\r\v\f\u0085\u2028\u2029]/g;
const HIDDEN = String.raw`[\p{Cc}\p{Cs}\p{Default_Ignorable_Code_Point}\ufff9-\ufffb]`;
const RIGHT_TO_LEFT = /(?=\p{L})[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;
const DIRECTION_MARKS = "\u200e\u200f\u061c";

const asTags = (letters) => String.fromCodePoint(...[...letters].map((c) => 0xe0000 + c.charCodeAt(0)));
const PLAIN_LETTER = String.raw`[\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}]`;

// Invisible characters at work. Each is let through only where it has a job, and so never in a run.
const NEEDED = [
  String.raw`[\n\t]`,
  // Tags can spell any hidden text. These three flags are the only emoji that use them.
  String.raw`\u{1f3f4}(?:${["gbeng", "gbsct", "gbwls"].map(asTags).join("|")})\u{e007f}`,
  // The choice between the forms of an emoji or a letter, and a keycap.
  String.raw`(?<=[^\p{ASCII}\p{Default_Ignorable_Code_Point}])(?<!${PLAIN_LETTER})\p{Variation_Selector}`,
  String.raw`\ufe0f(?=\u20e3)`,
  // Joiners and word breaks, in emoji and in the scripts that are written with them.
  String.raw`(?<=[\p{L}\p{M}\p{Extended_Pictographic}\p{Emoji_Modifier}])(?<!${PLAIN_LETTER})[\u200b-\u200d]`,
].join("|");
const NEEDED_OR_HIDDEN = new RegExp(`${NEEDED}|(${HIDDEN})`, "gu");

function replaceHidden(text, replacement) {
  const needsDirectionMarks = RIGHT_TO_LEFT.test(text);
  return text.replace(NEEDED_OR_HIDDEN, (found, hidden) =>
    !hidden || (needsDirectionMarks && DIRECTION_MARKS.includes(hidden)) ? found : replacement(hidden),
  );
}

export const visible = (text) =>
  replaceHidden(
    String(text).replace(LINE_BREAK, "\n"),
    (hidden) => `\\u{${hidden.codePointAt(0).toString(16)}}`,
  );

export const fileName = (name) => replaceHidden(name, () => "_") || "attachment";

/** The start of a text, without half an emoji or half a flag at its end. */
export const start = (text, length) =>
  text.slice(0, length).replace(/(?<=\u{1f3f4})[\u{e0061}-\u{e007a}]*\p{Cs}?$|\p{Cs}$/u, "");

export const counted = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}
