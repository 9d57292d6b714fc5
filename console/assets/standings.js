// A board's ranking.
import { go } from "./address.js";
import { download, get, path, query } from "./api.js";
import { FirstScore } from "./boards.js";
import { useCaller } from "./caller.js";
import { announce, Opener } from "./dialog.js";
import { Distribution } from "./distribution.js";
import { Entries, pageSize, RankPager } from "./entries.js";
import { number, sentence } from "./format.js";
import { Liveness, Loaded, useLoad } from "./loading.js";
import { RulingDialog } from "./periods.js";
import { RulesSummary } from "./rules-text.js";
import { actions, Ask, Button, Card, Empty, Select } from "./ui.js";
import { html, useState } from "./view.js";

// A download is held in the browser's memory until it is whole.
const mostDownloaded = 2_000_000;

function Download({ board, ranking, page }) {
  const [isBusy, setBusy] = useState(false);
  async function save() {
    if (page.total > mostDownloaded && !ranking.band) {
      return announce(
        `The console downloads up to ${number(mostDownloaded)} entries. Use rung export for more.`,
        "bad",
      );
    }
    setBusy(true);
    const fields = { ...ranking, period: page.period };
    const filename = [board.name, ...Object.values(fields)].filter(Boolean).join("-") + ".csv";
    try {
      const isStale = await download(path`boards/${board.name}/export` + query(fields), filename);
      if (isStale) announce("The file may lack recent scores.", "bad");
    } catch (error) {
      announce("Nothing was downloaded. " + sentence(error.message), "bad");
    }
    setBusy(false);
  }
  return html`<${Button} isOff=${!page || isBusy} onClick=${save} title="All pages of this ranking">Download CSV<//>`;
}

// Filters offers a segment or a band. The API takes only one of the two.
function Filters({ board, view }) {
  const [, named, value] = view.segment?.match(/^([^:]*):(.*)$/s) ?? [];
  const [chosen, choose] = useState(named ?? board.segments?.[0]);
  const filter = (fields) => go("board", { ...view, offset: "", segment: "", band: "", ...fields });
  const bands = [["", "All bands"], ...(board.bands ?? []).map((band) => band.name)];
  return html`<div class="row filters">
    ${
      board.segments && [
        html`<${Select} aria-label="Segment" name="segment" options=${board.segments} value=${chosen}
          onChoose=${choose} />`,
        html`<${Ask} label="Only one ${chosen}" name="value" initial=${chosen === named ? value : ""}
        onEnter=${(typed) => filter({ segment: typed && `${chosen}:${typed}` })} />`,
      ]
    }
    ${
      board.bands &&
      html`<${Select} aria-label="Band" name="band" options=${bands} value=${view.band}
      onChoose=${(band) => filter({ band })} />`
    }
    ${(view.segment || view.band) && html`<${Button} onClick=${() => filter({})}>Show everybody<//>`}
  </div>`;
}

function Nobody({ board, view, page }) {
  if (view.offset && page.total !== "0") return html`<${Empty} title="The ranking ends before this page" />`;
  if (view.segment || view.band || page.final) return html`<${Empty} title="Nobody is ranked here" />`;
  return html`<${Empty} title="Nobody is ranked here">
    Scores show as soon as they arrive. A game server sends one like this: <${FirstScore} board=${board} />
  <//>`;
}

export function Standings({ view, board }) {
  const { isAdmin } = useCaller();
  const offset = Number(view.offset ?? 0);
  const ranking = { scope: view.scope, period: view.period, segment: view.segment, band: view.band };
  const fields = { ...ranking, offset, limit: pageSize };
  const load = useLoad(() => get(path`boards/${board.name}/top` + query(fields)), [board.name, fields], 1);

  const disqualify = (period) => (entry) =>
    !entry.erased &&
    html`<${Opener} kind="link danger"
      dialog=${() => html`<${RulingDialog} board=${board} period=${period} member=${entry.member} isAgainst />`}>
      Disqualify
    <//>`;
  const show = (page) =>
    page.entries.length === 0
      ? html`<${Nobody} board=${board} view=${view} page=${page} />`
      : html`<${Entries} entries=${page.entries} board=${board} view=${view}
          last=${page.final && isAdmin && actions(disqualify(page.period))} />`;
  const title = [
    "Standings",
    load.data?.period && ` of period ${load.data.period}`,
    view.segment && ` in ${view.segment}`,
  ];
  const tools = html`<${Liveness} load=${load} /><${Download} board=${board} ranking=${ranking} page=${load.data} />`;
  return html`<div class="columns">
    <${Card} title=${title} tools=${tools}>
      ${
        (board.segments || board.bands) &&
        html`<${Filters} key=${view.segment?.split(":")[0]} board=${board}
        view=${view} />`
      }
      <${Loaded} load=${load}>${show}<//>
      <${RankPager} page=${load.data} offset=${offset} noun="member" isInBand=${view.band}
        moveTo=${(to) => go("board", { ...view, offset: to })} />
    <//>
    <div class="stack">
      <${Distribution} board=${board} view=${view} />
      <${Card} title="Rules"><${RulesSummary} board=${board} /><//>
    </div>
  </div>`;
}
