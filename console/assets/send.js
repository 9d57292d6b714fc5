// Sending a score by hand.
import { change, path } from "./api.js";
import { Dialog, useValues } from "./dialog.js";
import { columnsOf, columnTitle, name, nameText, number, scores, typedName } from "./format.js";
import { Field } from "./ui.js";
import { html, useState } from "./view.js";

const scorePattern = /^-?(\d+:){0,2}\d+(\.\d+)?$/;

function readScore(text, column) {
  if (scorePattern.test(text.trim())) return text.trim();
  throw new Error(`${columnTitle(column)} must read like ${column.unit ? "1:23.456" : "1234.5"}.`);
}

const randomID = () => "console-" + crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

export function ScoreDialog({ board, member }) {
  const columns = columnsOf(board);
  const actionNames = Object.keys(board.actions ?? {});
  const operations = [
    ["add", "Add to the score"],
    !board.window && ["set", "Set the score"],
    !board.window && ["best", "Keep the better score"],
    board.actions && ["action", "An action"],
  ];
  const [values, bind] = useValues({
    op: columns[0].order === "asc" && !board.window ? "best" : "add",
    action: actionNames[0],
  });
  // With one id for the dialog, a second try after a lost answer counts once.
  const [id] = useState(randomID);

  async function act() {
    const event = { id, member: member ?? typedName(values.member) };
    if (values.op === "action") {
      Object.assign(event, { action: values.action, user: values.user?.trim() || undefined });
    } else {
      const row = columns.map((column, i) => readScore(values["score" + i], column));
      event[values.op] = board.columns ? row : row[0];
    }
    const given = (board.segments ?? []).map((segment, i) => [segment, values["segment" + i]?.trim()]);
    event.segments = Object.fromEntries(given.filter(([, value]) => value));
    const result = await change("POST", path`boards/${board.name}/scores?rank=true`, event);
    const verb = result.outcome === "unchanged" ? "still has" : "now has";
    const rank = result.rank ? `, at rank ${number(result.rank)}` : "";
    return `${nameText(result.member)} ${verb} ${scores(result.score, result.scores, board)}${rank}.`;
  }
  const title = html`Send a score to ${name(board.name)}${member && html` for ${name(member)}`}`;
  return html`<${Dialog} title=${title} verb="Send" isHarmless act=${act}>
    ${board.reset && html`<p>It counts in the open period.</p>`}
    ${!member && html`<${Field} label="Member" required hint="A new id becomes a new member." ...${bind("member")} />`}
    <${Field} label="What to do" options=${operations} ...${bind("op")} />
    ${
      values.op === "action"
        ? html`
          <${Field} label="Action" options=${actionNames} ...${bind("action")} />
          <${Field} label="User" required=${board.actions[values.action].once} ...${bind("user")} />
        `
        : columns.map(
            (column, i) =>
              html`<${Field} label=${columnTitle(column)} required placeholder=${column.unit && "1:23.456"}
              ...${bind("score" + i)} />`,
          )
    }
    ${board.segments?.map(
      (segment, i) =>
        html`<${Field} label=${segment} hint="Empty keeps the present value." ...${bind("segment" + i)} />`,
    )}
  <//>`;
}
