// The form for the rules of a board or a template. It never saves over a change that it has not shown.
import { useHold } from "./address.js";
import { changeTagged, getTagged } from "./api.js";
import { sentence } from "./format.js";
import { cellName, changedFields, faultsOf, inLabels, rebase, toDefinition, toDraft, toRow } from "./rules-draft.js";
import { applies, sections } from "./rules-fields.js";
import { Differences } from "./rules-text.js";
import { badge, Button, Field, Notice } from "./ui.js";
import { html, useRef, useState } from "./view.js";

const zones = ["UTC", ...Intl.supportedValuesOf("timeZone")];

function Input({ field, value, onValue, hint, ...attributes }) {
  const { label, options, placeholder, list } = field;
  const common = { label, hint, ...attributes };
  if (field.isFlag) return html`<${Field} type="checkbox" value=${value} onValue=${onValue} ...${common} />`;
  if (field.form?.isMoment) {
    const inUTC = (local) => onValue(local && local.padEnd("2027-01-01T00:00:00".length, ":00") + "Z");
    return html`<${Field} type="datetime-local" step="1" value=${value.replace(/(\.\d+)?Z$/, "")} onValue=${inUTC}
      ...${common} />`;
  }
  return html`<${Field} options=${options} placeholder=${placeholder} list=${list} value=${value} onValue=${onValue}
    ...${common} />`;
}

function List({ field, value: rows, onValue, hint, disabled, faults }) {
  const addButton = useRef();
  const cell = (row, index) => (part) =>
    html`<${Input} field=${part} name=${cellName(field, index, part)} value=${row[part.path]} disabled=${disabled}
      fault=${faults.get(cellName(field, index, part))}
      onValue=${(text) => onValue(rows.with(index, { ...row, [part.path]: text }))} />`;
  function remove(index) {
    onValue(rows.toSpliced(index, 1));
    addButton.current.focus();
  }
  return html`<fieldset class="list">
    <legend>${field.label}</legend>
    <small>${hint}</small>
    ${rows.map(
      (row, index) =>
        html`<div class="fields cells">
          ${field.rows.map(cell(row, index))}
          ${
            !disabled &&
            html`<${Button} kind="link danger" aria-label="Remove ${field.noun} ${index + 1}"
              onClick=${() => remove(index)}>
            Remove
          <//>`
          }
        </div>`,
    )}
    ${
      !disabled &&
      html`<button type="button" ref=${addButton}
        onClick=${() => onValue([...rows, toRow(field)])}>Add ${field.noun}</button>`
    }
  </fieldset>`;
}

// lockOf says whether a field cannot be changed now, and what to tell about that.
function lockOf(field, { stored, hasScores, isTemplate, edited }) {
  const isFixedOn = (definition) => field.isFixed === true || Boolean(field.isFixed?.(definition));
  // The first score may come after an edit, which must then still be possible to take back.
  if (hasScores && isFixedOn(stored) && !edited.includes(field))
    return { disabled: true, hint: "This cannot be changed, as the board has scores." };
  const isAlwaysFixed = field.isFixed === true || field.path.startsWith("reset.");
  const warning = isAlwaysFixed && !isTemplate && !hasScores && "Fixed once the board has scores.";
  return { disabled: false, hint: [field.hint, warning].filter(Boolean).join(" ") };
}

function Conflict({ noun, base, latest, draft, onMerge, onDiscard }) {
  if (!latest) {
    return html`<${Notice} tone="bad">Somebody has deleted or renamed this ${noun}. Your edits were not saved.<//>`;
  }
  const before = toDraft(base.definition);
  const theirs = changedFields(before, toDraft(latest.definition));
  const both = changedFields(before, draft)
    .filter((field) => theirs.includes(field))
    .map((field) => field.label);
  return html`<${Notice} tone="bad">
    <b>Somebody else has changed these rules since you opened them. Your edits were not saved.</b>
    <${Differences} before=${base.definition} after=${latest.definition} />
    ${both.length > 0 && html`<p>You both changed: ${both.join(", ")}. Merging keeps yours there.</p>`}
    <div class="row">
      <${Button} onClick=${onMerge}>Merge my edits into theirs<//>
      <${Button} onClick=${onDiscard}>Discard my edits<//>
    </div>
  <//>`;
}

// RulesForm edits `opened`, which is a definition with its ETag, or makes a new one if that is undefined. urlOf takes a
// name, and onSaved the stored definition. tools are further buttons.
export function RulesForm({ noun, opened, hasScores, urlOf, onSaved, tools }) {
  const [base, setBase] = useState(opened ?? { definition: {} });
  const [draft, setDraft] = useState(() => toDraft(base.definition));
  const [name, setName] = useState("");
  // outcome is that of the last attempt to save: isBusy, isSaved, faults, a refusal, or a conflict.
  const [outcome, setOutcome] = useState({});
  const form = useRef();
  const edited = changedFields(toDraft(base.definition), draft);
  const isEdited = name !== "" || edited.length > 0;
  useHold(isEdited, () => confirm("Your edits to the rules are not saved. Leave without them?"));

  function startFrom(tagged, nextDraft = toDraft(tagged.definition)) {
    setBase(tagged);
    setDraft(nextDraft);
    setOutcome({});
  }
  async function explain(error) {
    if (error.status !== 412) return { refusal: sentence(inLabels(error.message)) };
    if (!opened) return { refusal: `There is a ${noun} of that name already. It was left as it is.` };
    return getTagged(urlOf(opened.definition.name)).then(
      (latest) => ({ conflict: { latest } }),
      (failure) => (failure.status === 404 ? { conflict: {} } : { refusal: sentence(failure.message) }),
    );
  }
  async function save(event) {
    event.preventDefault();
    if (outcome.isBusy) return;
    const faults = faultsOf(draft);
    if (!opened && !name.trim()) faults.unshift({ name: "name", fault: "Name must be filled in.", place: "" });
    if (faults.length > 0) {
      setOutcome({ faults, refusal: faults[0].place + faults[0].fault });
      return form.current.querySelector(`[name="${faults[0].name}"]`).focus();
    }
    setOutcome({ isBusy: true });
    try {
      const condition = opened ? { "If-Match": base.tag } : { "If-None-Match": "*" };
      const saved = await changeTagged(
        "PUT",
        urlOf(opened?.definition.name ?? name.trim()),
        toDefinition(draft),
        condition,
      );
      setBase(saved);
      // What was typed while the request was under way stays.
      setDraft((present) => rebase(draft, present, toDraft(saved.definition)));
      setOutcome({ isSaved: true });
      onSaved?.(saved.definition);
    } catch (error) {
      setOutcome(await explain(error));
    }
  }

  const faults = new Map(outcome.faults?.map((found) => [found.name, found.fault]));
  const circumstances = { stored: base.definition, hasScores, isTemplate: noun === "template", edited };
  const control = (field) =>
    html`<${field.rows ? List : Input} key=${field.path} field=${field} value=${draft[field.path]}
      onValue=${(value) => setDraft((old) => ({ ...old, [field.path]: value }))} ...${lockOf(field, circumstances)}
      ...${field.rows ? { faults } : { name: field.path, fault: faults.get(field.path) }} />`;
  function section({ title, fields }) {
    const shown = fields.filter((field) => applies(field, draft));
    return (
      shown.length > 0 &&
      html`<fieldset key=${title}><legend>${title}</legend><div class="fields">${shown.map(control)}</div></fieldset>`
    );
  }
  const { latest } = outcome.conflict ?? {};
  const merge = () => startFrom(latest, rebase(toDraft(base.definition), draft, toDraft(latest.definition)));
  return html`<form class="rules" ref=${form} novalidate onSubmit=${save}>
    ${
      !opened &&
      html`<fieldset>
      <div class="fields">
        <${Field} label="Name" name="name" value=${name} onValue=${setName} fault=${faults.get("name")}
          hint=${noun === "template" && "The prefix of the boards that it is for, such as guild:"} />
      </div>
    </fieldset>`
    }
    ${sections.map(section)}
    <datalist id="zones">${zones.map((zone) => html`<option value=${zone} />`)}</datalist>
    <footer>
      <div role="alert">
        ${
          outcome.conflict &&
          html`<${Conflict} noun=${noun} base=${base} latest=${latest} draft=${draft} onMerge=${merge}
          onDiscard=${() => startFrom(latest)} />`
        }
        ${outcome.refusal && html`<${Notice} tone="bad">${outcome.refusal}<//>`}
      </div>
      <div class="row">
        ${tools?.(isEdited)}
        <span class="grow" role="status">
          ${opened && (isEdited ? badge("Not saved", "warn") : outcome.isSaved && badge("Saved", "good"))}
        </span>
        <button type="submit" class="primary" aria-disabled=${outcome.isBusy && "true"}>
          ${opened ? "Save rules" : "Create " + noun}
        </button>
      </div>
    </footer>
  </form>`;
}
