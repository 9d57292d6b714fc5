// Dialogs that ask before a change, and the line that says how it went. Both outlive the row that opened them.
import { useHold } from "./address.js";
import { nameText, sentence } from "./format.js";
import { Button, Field } from "./ui.js";
import { html, useEffect, useId, useLayoutEffect, useRef, useState } from "./view.js";

const announcementSeconds = 12;

let setDialog, setAnnouncement;

export const openDialog = (dialog) => setDialog(dialog);

export const announce = (text, tone = "good") => setAnnouncement({ text, tone });

// Opener is a button that opens the dialog which it is given a function for.
export const Opener = ({ dialog, ...button }) => html`<${Button} ...${button} onClick=${() => openDialog(dialog())} />`;

// DialogHost closes a dialog when the page changes.
export function DialogHost({ page }) {
  let dialog, announcement;
  [dialog, setDialog] = useState();
  [announcement, setAnnouncement] = useState();
  useLayoutEffect(() => setDialog(undefined), [page]);
  useEffect(() => {
    const timer = setTimeout(setAnnouncement, 1000 * announcementSeconds);
    return () => clearTimeout(timer);
  }, [announcement]);
  return [dialog, html`<div role="status" class="announcement ${announcement?.tone}">${announcement?.text}</div>`];
}

// useValues holds a form's values. bind(field) gives a Field the attributes for one of them.
export function useValues(initial = {}) {
  const [values, setValues] = useState(initial);
  const bind = (field) => ({
    name: field,
    value: values[field] ?? "",
    onValue: (value) => setValues((old) => ({ ...old, [field]: value })),
  });
  return [values, bind];
}

// Dialog runs act when it is confirmed, and announces the text that it returns. With mustType, that text has to be
// entered first. A request cannot be called back, so the dialog stays open until it is answered.
export function Dialog({ title, verb, isHarmless, isOff, mustType, act, children }) {
  const element = useRef();
  const heading = useId();
  const [isBusy, setBusy] = useState(false);
  const [fault, setFault] = useState();
  const [typed, setTyped] = useState("");
  useLayoutEffect(() => element.current.showModal(), []);
  useHold(isBusy, () => false);

  function close() {
    element.current?.close(); // That gives the focus back.
    setDialog(undefined);
  }
  async function submit(event) {
    event.preventDefault();
    if (isBusy || isOff) return;
    // An input cannot hold every character, so the text is compared as it is shown.
    if (mustType !== undefined && ![mustType, nameText(mustType)].includes(typed)) {
      return setFault("That is not the same.");
    }
    setFault(undefined);
    setBusy(true);
    try {
      announce(await act());
      close();
    } catch (error) {
      setFault(sentence(error.message));
      setBusy(false);
    }
  }
  function onClose() {
    // The event comes later than the closing. By then another dialog may have taken this one's place.
    if (!element.current) return;
    // A browser lets a second Escape close a dialog, whatever the page says.
    if (isBusy) element.current.showModal();
    else setDialog(undefined);
  }
  const onCancel = (event) => isBusy && event.preventDefault();

  return html`<dialog ref=${element} aria-labelledby=${heading} onCancel=${onCancel} onClose=${onClose}>
    <form class="stack" onSubmit=${submit}>
      <h2 id=${heading}>${title}</h2>
      ${children}
      ${
        mustType !== undefined &&
        html`<${Field} label="Type “${nameText(mustType)}” to go on" name="confirmation" value=${typed}
        onValue=${setTyped} />`
      }
      <p class="fault" role="alert">${fault}</p>
      <div class="row">
        <span class="grow faint" role="status">${isBusy && "Sent. It can no longer be cancelled."}</span>
        <${Button} isOff=${isBusy} onClick=${close}>Cancel<//>
        <button type="submit" class=${isHarmless ? "primary" : "danger"} aria-disabled=${(isBusy || isOff) && "true"}>
          ${verb}
        </button>
      </div>
    </form>
  </dialog>`;
}
