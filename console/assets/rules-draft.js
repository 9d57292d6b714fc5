// Turning a definition into the texts of a form, checking those, and turning them back.
import { applies, custom, fields, forms, sections } from "./rules-fields.js";

const bandLimits = ["top", "percent", "min", "max"];
const named = ({ name, ...rest }) => [name, rest];

// A shape says how a list in a definition becomes rows, and back.
const shapes = {
  objects: { toRows: (list) => list, fromRows: (rows) => rows },
  names: { toRows: (list) => list.map((name) => ({ name })), fromRows: (rows) => rows.map((row) => row.name) },
  byName: {
    toRows: (map) => Object.entries(map).map(([name, rest]) => ({ name, ...rest })),
    fromRows: (rows) => Object.fromEntries(rows.map(named)),
  },
  factors: {
    toRows: (map) => Object.entries(map).map(([name, factor]) => ({ name, factor })),
    fromRows: (rows) => Object.fromEntries(rows.map((row) => [row.name, row.factor])),
  },
  bands: {
    toRows: (list) =>
      list.map((band) => {
        const by = bandLimits.find((limit) => limit in band);
        return { name: band.name, by, limit: band[by] };
      }),
    fromRows: (rows) => rows.map(({ name, by, limit }) => ({ name, [by]: by === "top" ? Number(limit) : limit })),
  },
};

const shapeOf = (field) => shapes[field.shape ?? "objects"];

function toText(field, value) {
  if (field.rows)
    return value
      ? shapeOf(field)
          .toRows(value)
          .map((row) => toRow(field, row))
      : [];
  if (field.isFlag) return Boolean(value);
  return value ?? field.options?.[0][0] ?? "";
}

// toRow remembers a stored name, which is sent back as it is even if it has spaces at its ends.
export const toRow = (list, values = {}) => ({
  ...Object.fromEntries(list.rows.map((field) => [field.path, toText(field, values[field.path])])),
  storedName: values.name,
});

export function toDraft(definition) {
  const valueAt = (path) => path.split(".").reduce((part, step) => part?.[step], definition);
  const draft = Object.fromEntries(fields.map((field) => [field.path, toText(field, valueAt(field.path))]));
  for (const rule of ["reset", "snapshots"]) {
    if (/^\d/.test(draft[rule + ".every"])) {
      draft[rule + ".length"] = draft[rule + ".every"];
      draft[rule + ".every"] = custom;
    }
  }
  return draft;
}

// toValue returns undefined for an empty field. row is that of a field in a list.
function toValue(field, text, row) {
  if (field.rows) {
    const values = (own) =>
      Object.fromEntries(field.rows.map((cell) => [cell.path, toValue(cell, own[cell.path], own)]));
    return text.length > 0 ? shapeOf(field).fromRows(text.map(values)) : undefined;
  }
  if (field.isFlag) return text || undefined;
  if (field.path === "name" && text === row.storedName) return text;
  const trimmed = text.trim();
  return trimmed === "" ? undefined : (field.form?.toValue?.(trimmed) ?? trimmed);
}

export function toDefinition(draft) {
  const definition = {};
  for (const field of fields.filter((field) => applies(field, draft))) {
    const value = toValue(field, draft[field.path]);
    const [rule, part] = field.path.split(".");
    if (value === undefined) continue;
    if (part === undefined) definition[rule] = value;
    else definition[rule] = { ...definition[rule], [part === "length" ? "every" : part]: value };
  }
  return definition;
}

function faultOf(field, text, form = field.form) {
  if (!form) return undefined;
  if (text.trim() === "") return field.isRequired ? `${field.label} must be filled in.` : undefined;
  return form.pattern?.test(text.trim()) === false ? `${field.label} must be ${form.example}.` : undefined;
}

// cellName is the name of an input in a list.
export const cellName = (list, index, cell) => `${list.path}.${index}.${cell.path}`;

function* faultsOfList(list, rows) {
  const names = new Set();
  for (const [index, row] of rows.entries()) {
    for (const cell of list.rows) {
      let fault = faultOf(cell, row[cell.path], cell.path === "limit" && row.by === "top" ? forms.whole : cell.form);
      if (cell.path === "name" && !fault) {
        const name = toValue(cell, row.name, row);
        if (names.has(name)) fault = `${cell.label} “${name}” is given twice.`;
        names.add(name);
      }
      if (fault) yield { name: cellName(list, index, cell), fault, place: `${list.label}, row ${index + 1}: ` };
    }
  }
}

// faultsOf lists {name, fault, place} for each input that is wrong by itself.
export const faultsOf = (draft) =>
  fields
    .filter((field) => applies(field, draft))
    .flatMap((field) =>
      field.rows
        ? [...faultsOfList(field, draft[field.path])]
        : [{ name: field.path, fault: faultOf(field, draft[field.path]), place: "" }],
    )
    .filter(({ fault }) => fault);

// inLabels rewrites a refusal by the API, such as "reset: grace must be …", to name the fields as the form does.
export function inLabels(detail) {
  const places = [];
  let list;
  let path = "";
  let rest = detail;
  for (let match; (match = rest.match(/^(?:index (\d+)|(\w+))(: | (?=must|may|goes|has|is) ?)/));) {
    const [whole, index, word] = match;
    const field = (list?.rows ?? fields).find((field) => field.path === (list ? word : path + word));
    const section = !field && !path && word && sections.find(({ rule }) => rule === word);
    if (!index && !field && !section) break;
    places.push(index ? `row ${Number(index) + 1}` : (field?.label ?? section.title));
    if (section) path = word + ".";
    if (field?.rows) list = field;
    rest = (whole.endsWith(": ") ? ": " : " ") + rest.slice(whole.length);
    if (!rest.startsWith(": ")) break;
    rest = rest.slice(2);
  }
  if (places.length === 0) return detail;
  return places.join(", ") + (rest.startsWith(" ") ? rest : ": " + rest);
}

const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);

// changedFields compares two drafts.
export const changedFields = (before, after) => fields.filter(({ path }) => !isSame(before[path], after[path]));

// rebase returns theirs with the fields that mine has changed since base.
export const rebase = (base, mine, theirs) => ({
  ...theirs,
  ...Object.fromEntries(changedFields(base, mine).map(({ path }) => [path, mine[path]])),
});
