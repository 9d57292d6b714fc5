// A board's rules, and changes to them, in words.
import { name, nameText, time } from "./format.js";
import { changedFields, toDraft } from "./rules-draft.js";
import { applies, sections } from "./rules-fields.js";
import { Facts } from "./ui.js";
import { html } from "./view.js";

function describeCell(cell, text) {
  if (cell.isFlag) return text ? cell.label.toLowerCase() : "";
  if (cell.options) return text && cell.options.find(([id]) => id === text)[1].toLowerCase();
  const isSelfEvident = ["name", "limit"].includes(cell.path);
  return text && (isSelfEvident ? nameText(text) : `${cell.label.toLowerCase()} ${text}`);
}

function describeRow(list, row) {
  const [first, ...rest] = list.rows.map((cell) => describeCell(cell, row[cell.path])).filter(Boolean);
  return rest.length ? `${first} (${rest.join(list.shape === "bands" ? " " : ", ")})` : first;
}

function describe(field, draft) {
  const text = draft[field.path];
  if (!applies(field, draft) || (text.length === 0 && !field.options)) return "none";
  if (field.rows) {
    return text.map((row) => describeRow(field, row)).join("; ");
  }
  if (field.isFlag) return text ? "yes" : "no";
  if (field.form?.isMoment) return time(text);
  return field.options?.find(([id]) => id === text)?.[1] ?? text;
}

// labelOf tells apart the fields that periods and snapshots share.
function labelOf(field) {
  const isShared = /^snapshots\.(length|timezone|time|weekday)$/.test(field.path);
  return (isShared ? "Snapshots: " : "") + field.label.replace(", in UTC", "");
}

// RulesSummary leaves out what a board does not use.
export function RulesSummary({ board }) {
  const draft = toDraft(board);
  const isUsed = (field) => applies(field, draft) && draft[field.path] && draft[field.path].length !== 0;
  const used = sections.flatMap((section) => section.fields).filter(isUsed);
  return html`<${Facts} facts=${used.map((field) => [labelOf(field), describe(field, draft)])} />`;
}

// Differences compares two definitions.
export function Differences({ before, after }) {
  const [old, next] = [before, after].map(toDraft);
  const line = (label, from, to) => html`<li><b>${label}:</b> ${from} → ${to}</li>`;
  const lines = changedFields(old, next)
    .filter((field) => applies(field, old) || applies(field, next))
    .map((field) => line(labelOf(field), describe(field, old), describe(field, next)));
  if (before.name !== after.name) lines.unshift(line("Name", name(before.name), name(after.name)));
  return lines.length
    ? html`<ul class="differences">${lines}</ul>`
    : html`<span class="faint">The rules are the same.</span>`;
}
