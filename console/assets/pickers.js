// Choosing which of a board's rankings a page shows.
import { go } from "./address.js";
import { get, path, query } from "./api.js";
import { useLoad } from "./loading.js";
import { Select } from "./ui.js";
import { html } from "./view.js";

const listedPeriods = 50;
// older is no period's id.
const older = "…";

function PeriodPicker({ view, choose }) {
  const fields = { scope: view.scope, order: "newest", limit: listedPeriods };
  const { data } = useLoad(() => get(path`boards/${view.board}/periods` + query(fields)), [view.board, fields], 10);
  const periods = (data?.periods ?? []).map((period) => [period.id, `${period.id} · ${period.state}`]);
  const isListed = !view.period || periods.some(([id]) => id === view.period);
  const options = [
    ["", "Current period"],
    !isListed && view.period,
    ...periods,
    data?.next && [older, "Older periods…"],
  ];
  const onChoose = (period) =>
    period === older ? go("board", { board: view.board, scope: view.scope, tab: "periods" }) : choose({ period });
  return html`<${Select} aria-label="Period" name="period" options=${options} value=${view.period}
    onChoose=${onChoose} />`;
}

export function Pickers({ page, view, board, picks }) {
  const choose = (fields) => go(page, { ...view, offset: "", ...fields });
  const scopes = [
    ["", "This region"],
    ["global", "Global"],
  ];
  return [
    board.global &&
      picks.includes("scope") &&
      html`<${Select} aria-label="Scope" name="scope" options=${scopes} value=${view.scope}
        onChoose=${(scope) => choose({ scope })} />`,
    board.reset && picks.includes("period") && html`<${PeriodPicker} view=${view} choose=${choose} />`,
  ];
}
