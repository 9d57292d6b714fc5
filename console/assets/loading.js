// Loading what a page shows, keeping it current, and saying when that fails.
import { get, query } from "./api.js";
import { name, sentence, time, timeText } from "./format.js";
import { badge, Button, Notice } from "./ui.js";
import { html, useEffect, useRef, useState } from "./view.js";

// isReaderBusy says that an update would spoil a selection of text, or move a row from under a click.
function isReaderBusy() {
  const selection = getSelection();
  const isInUse = (table) =>
    table.matches(":active") || (!selection.isCollapsed && selection.containsNode(table, true));
  return [...document.querySelectorAll("table")].some(isInUse);
}

// useLoad calls produce when one of its inputs changes, after every change that the console makes, and every so many
// seconds. It returns {data, at, error, isPaused, reload}. What was loaded for other inputs is never returned.
export function useLoad(produce, inputs, everySeconds) {
  const subject = JSON.stringify(inputs);
  const [state, setState] = useState({});
  // Until the effect has run there is nothing to do, as it begins with a load.
  const reload = useRef(() => {});
  useEffect(() => {
    let turn = 0;
    let timer;
    let hasFailed = false;
    const update = (next) => setState((old) => ({ ...(old.subject === subject && old), subject, ...next }));
    async function load(isAsked) {
      clearTimeout(timer);
      const mine = ++turn;
      const outcome = await Promise.resolve()
        .then(produce)
        .then(
          (data) => ({ data, at: Date.now(), error: undefined, isPaused: false }),
          (error) => (error.mayPass ? { error } : { error, data: undefined }),
        );
      if (mine !== turn) return;
      const canWait = !isAsked && !outcome.error && !hasFailed;
      hasFailed = Boolean(outcome.error);
      update(canWait && isReaderBusy() ? { isPaused: true } : outcome);
      if (everySeconds) timer = setTimeout(() => document.hidden || load(false), 1000 * everySeconds);
    }
    const loadNow = () => load(true);
    const loadIfShown = () => everySeconds && !document.hidden && loadNow();
    reload.current = loadNow;
    addEventListener("changed", loadNow);
    document.addEventListener("visibilitychange", loadIfShown);
    loadNow();
    return () => {
      turn++;
      clearTimeout(timer);
      removeEventListener("changed", loadNow);
      document.removeEventListener("visibilitychange", loadIfShown);
    };
  }, [subject, everySeconds]);
  return { ...(state.subject === subject && state), reload: () => reload.current() };
}

export const Failure = ({ load }) =>
  html`<div class="state bad" role="alert">
    <b>${load.error.status === 403 ? "This key may not see that" : "That did not work"}</b>
    <span>${sentence(load.error.message)}</span>
    <${Button} onClick=${load.reload}>Try again<//>
  </div>`;

function Staleness({ answer }) {
  const regions = Object.entries(answer.regions ?? {}).filter(([, region]) => region.stale);
  const cause = ({ conflict, asOf }) =>
    conflict ?? (asOf.startsWith("1970") ? "its scores have yet to arrive" : html`as of ${time(asOf)}`);
  return html`<${Notice}>
    This may lack recent changes.${regions.map(([id, region]) => html`<div>${name(id)}: ${cause(region)}</div>`)}
  <//>`;
}

// Loaded calls its child with the data of a load, once there is any.
export function Loaded({ load, children }) {
  if (load.data === undefined) {
    return load.error
      ? html`<${Failure} load=${load} />`
      : html`<div class="state loading" role="status">Loading</div>`;
  }
  return [
    load.error &&
      html`<${Notice} tone="bad">Not updated since ${timeText(load.at)}. ${sentence(load.error.message)}<//>`,
    load.data?.stale && html`<${Staleness} answer=${load.data} />`,
    load.data?.incomplete && html`<${Notice}>${sentence(load.data.incomplete)}<//>`,
    children(load.data),
  ];
}

// Liveness says whether a load that repeats shows the present.
export function Liveness({ load }) {
  if (load.error) return badge("out of date", "bad");
  if (load.isPaused) return badge("paused while you select", "warn");
  if (!load.data) return null;
  if (load.data.stale) return badge("behind", "warn");
  return load.data.final ? badge("final") : badge("● live", "good");
}

// AsOf is for a load that does not repeat.
export const AsOf = ({ load }) => [
  load.at && html`<span class="faint">As of ${timeText(load.at)}</span>`,
  html`<${Button} onClick=${load.reload}>Refresh<//>`,
];

// usePages loads one page of a list at a time. url is a function, as making a path can fail. listed names the list in
// the answer, and complete(answer) may add to it.
export function usePages(
  { url, fields = {}, listed, everySeconds, seconds, complete = (answer) => answer },
  inputs = [],
) {
  const subject = JSON.stringify([fields, inputs]);
  const [position, setPosition] = useState({});
  const cursors = position.subject === subject ? position.cursors : [];
  const moveTo = (next) => setPosition({ subject, cursors: next });
  const load = useLoad(
    () => get(url() + query({ limit: 25, ...fields, cursor: cursors.at(-1) }), seconds).then(complete),
    [subject, cursors],
    everySeconds,
  );
  const isEmptied = cursors.length > 0 && load.data?.[listed].length === 0;
  useEffect(() => {
    if (isEmptied) moveTo(cursors.slice(0, -1));
  });
  return { ...load, data: isEmptied ? undefined : load.data, listed, cursors, moveTo };
}

// Pages calls its child with the rows of a page. empty is shown if the whole list is.
export function Pages({ pages, empty, children }) {
  const { cursors, data, listed, moveTo } = pages;
  const next = data?.next;
  return [
    html`<${Loaded} load=${pages}>${(answer) => (answer[listed].length ? children(answer[listed]) : empty)}<//>`,
    (cursors.length > 0 || data?.[listed].length > 0) &&
      html`<div class="row pager">
        <span class="grow faint">Page ${cursors.length + 1}${data && (next ? ". More follow." : ", the last.")}</span>
        <${Button} isOff=${cursors.length === 0} onClick=${() => moveTo(cursors.slice(0, -1))}>Previous<//>
        <${Button} isOff=${!next} onClick=${() => moveTo([...cursors, next])}>Next<//>
      </div>`,
  ];
}
