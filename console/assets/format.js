// How values read. Numbers are text throughout, so that no digit is lost.
import { html } from "./view.js";

export const none = "–";

export const number = (text) =>
  text === undefined ? none : String(text).replace(/^-?\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

export const plural = (count, noun) => `${number(count)} ${noun}${String(count) === "1" ? "" : "s"}`;

// duration writes seconds as a stopwatch does, like 1:23.456 or 2:09:37.
function duration(text, decimals) {
  const [, sign, whole, fraction = ""] = text.match(/^(-?)(\d+)(?:\.(\d+))?$/);
  const seconds = BigInt(whole);
  const twoDigits = (value) => String(value % 60n).padStart(2, "0");
  const front = seconds >= 3600n ? `${seconds / 3600n}:${twoDigits(seconds / 60n)}` : seconds / 60n;
  const digits = fraction.padEnd(decimals, "0");
  return `${sign}${front}:${twoDigits(seconds)}${digits && "." + digits}`;
}

// columnsOf gives a board without columns one.
export const columnsOf = (board) =>
  board?.columns ?? [{ order: board?.order, decimals: board?.decimals, unit: board?.unit }];

export const columnTitle = (column) => column.name ?? (column.unit ? "Time" : "Score");

export const score = (text, column) =>
  text !== undefined && column?.unit ? duration(text, Number(column.decimals)) : number(text);

// scores writes one score, or one for each column. The board may be unknown.
export const scores = (first, row, board) =>
  (row ?? [first]).map((text, i) => score(text, columnsOf(board)[i])).join(" / ");

const timeFormat = new Intl.DateTimeFormat(undefined, {
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
  timeZoneName: "short",
});

export const timeText = (time) => timeFormat.format(new Date(time));

export const time = (text) => (text ? html`<time datetime=${text} title=${text}>${timeText(text)}</time>` : none);

// Spaces at the ends of a name or in a row, and control characters, would make two names look alike.
const unseen = /^\s+|\s+$|\s{2,}|[^\S ]|[\p{Cc}\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069]/gu;

const spell = (character) => (character === " " ? "␣" : `\\u{${character.codePointAt(0).toString(16)}}`);

export const nameText = (text) => text.replace(unseen, (found) => [...found].map(spell).join(""));

// name also keeps right-to-left text from reordering what is beside it.
export const name = (text) => (text ? html`<bdi>${nameText(text)}</bdi>` : none);

// displayName is what a game calls the member of an entry, if it says so.
export const displayName = (entry) => [entry.profile?.name, entry.meta?.name].find((text) => typeof text === "string");

// typedName drops the spaces that come with pasting. Double quotes keep them.
export const typedName = (text) => text.trim().replace(/^"(.*)"$/s, "$1");

// plainText writes any JSON value for people.
export function plainText(value) {
  if (value === null || typeof value !== "object") return String(value);
  const nested = (part) => (part !== null && typeof part === "object" ? `(${plainText(part)})` : String(part));
  const parts = Array.isArray(value)
    ? value.map(nested)
    : Object.entries(value).map(([field, part]) => `${field}: ${nested(part)}`);
  return parts.join(", ");
}

export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
