// The parts that pages are made of.
import { href } from "./address.js";
import { name, typedName } from "./format.js";
import { html, useId, useLayoutEffect, useRef } from "./view.js";

export const badge = (text, tone = "plain") => html`<span class="badge ${tone}">${text}</span>`;

export const boardLink = (board, fields) => html`<a href=${href("board", { ...fields, board })}>${name(board)}</a>`;

export const memberLink = (member, fields) =>
  html`<a href=${href("member", { ...fields, member })}>${name(member)}</a>`;

export const Heading = ({ title, children }) => html`<header><h1 tabindex="-1">${title}</h1>${children}</header>`;

export const Card = ({ title, tools, children }) =>
  html`<section class="card">${title && html`<header><h2>${title}</h2>${tools}</header>`}${children}</section>`;

export const Figure = ({ label, children }) =>
  html`<div class="card figure"><span class="faint">${label}</span><b>${children}</b></div>`;

export const Empty = ({ title, children }) => html`<div class="state"><b>${title}</b><span>${children}</span></div>`;

export const Notice = ({ tone = "warn", children }) => html`<div class="notice ${tone}">${children}</div>`;

// Facts takes pairs of a label and a value, and skips those without a value.
export const Facts = ({ facts }) =>
  html`<dl class="facts">
    ${facts.filter(([, value]) => value).map(([label, value]) => html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}
  </dl>`;

// tabs are pairs of a label and an address. False ones are skipped, here as in other lists.
export const Tabs = ({ tabs, current }) =>
  html`<nav class="tabs" aria-label="Sections">
    ${tabs
      .filter(Boolean)
      .map(([label, to]) => html`<a key=${label} href=${to} aria-current=${label === current && "page"}>${label}</a>`)}
  </nav>`;

// useFocusKeeper gives the focus back to an element whose row has moved, as browsers drop it then. If the row is gone,
// the container takes it, so that the keyboard goes on from there.
function useFocusKeeper() {
  const container = useRef();
  const focused = container.current?.contains(document.activeElement) && document.activeElement;
  useLayoutEffect(() => {
    if (focused && document.activeElement !== focused) {
      (focused.isConnected ? focused : container.current).focus({ preventScroll: true });
    }
  });
  return container;
}

// Table takes columns of {title, cell(row), isNumber}, and keyOf(row), by which a row keeps its elements.
export function Table({ columns, rows, keyOf, classOf }) {
  const shown = columns.filter(Boolean);
  const alignment = (column) => column.isNumber && "number";
  return html`<div class="scroller" tabindex="-1" ref=${useFocusKeeper()}>
    <table>
      <thead>
        <tr>${shown.map((column) => html`<th scope="col" class=${alignment(column)}>${column.title}</th>`)}</tr>
      </thead>
      <tbody>
        ${rows.map(
          (row) =>
            html`<tr key=${keyOf(row)} class=${classOf?.(row)}>
              ${shown.map((column) => html`<td class=${alignment(column)}>${column.cell(row)}</td>`)}
            </tr>`,
        )}
      </tbody>
    </table>
  </div>`;
}

// actions is the last column of a table.
export const actions = (cell) => ({ title: html`<span class="unseen">Actions</span>`, isNumber: true, cell });

// Button keeps the focus while it is off, which a disabled one would drop.
export const Button = ({ kind, isOff, onClick, children, ...attributes }) =>
  html`<button type="button" class=${kind} aria-disabled=${isOff && "true"} onClick=${() => isOff || onClick()}
    ...${attributes}>${children}</button>`;

// options are values, or pairs of a value and its text.
export const Select = ({ options, value = "", onChoose, ...attributes }) =>
  html`<select value=${value} onChange=${(event) => onChoose(event.target.value)} ...${attributes}>
    ${options.filter(Boolean).map((option) => {
      const [id, text] = Array.isArray(option) ? option : [option, option];
      return html`<option key=${id} value=${id}>${text}</option>`;
    })}
  </select>`;

// Field is an input or, with options, a select, under its label.
export function Field({ label, hint, fault, options, value, onValue, ...attributes }) {
  const note = useId();
  const control = { ...attributes, "aria-describedby": note, "aria-invalid": fault && "true" };
  if (attributes.type === "checkbox") {
    return html`<label class="check">
      <input checked=${value} onChange=${(event) => onValue(event.target.checked)} ...${control} />
      <span>${label}<small id=${note}>${hint}</small></span>
    </label>`;
  }
  return html`<div class="field">
    <label>
      ${label}
      ${
        options
          ? html`<${Select} options=${options} value=${value} onChoose=${onValue} ...${control} />`
          : html`<input autocomplete="off" value=${value} onInput=${(event) => onValue(event.target.value)}
            ...${control} />`
      }
    </label>
    <small id=${note} class=${fault && "fault"}>${fault ?? hint}</small>
  </div>`;
}

// Ask is a single input that acts on Enter. It starts again when its initial value changes.
export function Ask({ label, initial = "", onEnter, ...attributes }) {
  const input = useRef();
  useLayoutEffect(() => {
    input.current.value = initial;
  }, [initial]);
  function submit(event) {
    event.preventDefault();
    onEnter(typedName(input.current.value));
  }
  return html`<form class="ask" onSubmit=${submit}>
    <input ref=${input} type="search" autocomplete="off" placeholder=${label} aria-label=${label} ...${attributes} />
  </form>`;
}
