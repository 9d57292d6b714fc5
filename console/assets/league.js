// The cohorts of a league.
import { go } from "./address.js";
import { change, get, orNull, path, query } from "./api.js";
import { useCaller } from "./caller.js";
import { Dialog, Opener, useValues } from "./dialog.js";
import { Entries } from "./entries.js";
import { name, nameText, number, plural } from "./format.js";
import { Liveness, Loaded, useLoad } from "./loading.js";
import { Ask, Button, Card, Empty, Field, Select } from "./ui.js";
import { html } from "./view.js";

export function League({ view, board }) {
  const tier = view.tier ?? board.league.tiers[0];
  const cohort = Number(view.cohort ?? 1);
  const fields = { tier, cohort, period: view.period };
  const load = useLoad(() => get(path`boards/${board.name}/league` + query(fields)), [board.name, fields], 2);
  const cohorts = load.data?.cohorts;
  const moveTo = (to) => go("board", { ...view, cohort: to });
  const show = ({ entries }) =>
    entries.length
      ? html`<${Entries} entries=${entries} board=${board} view=${view} />`
      : html`<${Empty} title="Nobody is in this cohort">A member is seated with their first score of a period.<//>`;
  const tools = html`
    <${Liveness} load=${load} />
    <${Select} aria-label="Tier" name="tier" options=${board.league.tiers} value=${tier}
      onChoose=${(chosen) => go("board", { ...view, tier: chosen, cohort: "" })} />
  `;
  return html`<${Card} title=${html`${name(tier)}, cohort ${number(cohort)}`} tools=${tools}>
    <${Loaded} load=${load}>${show}<//>
    <div class="row pager">
      <span class="grow faint">${cohorts !== undefined && `This tier has ${plural(cohorts, "cohort")}.`}</span>
      <${Ask} label="Go to cohort" name="cohort" type="number" min="1" max="2000000000" onEnter=${moveTo} />
      <${Button} isOff=${cohort === 1} onClick=${() => moveTo(cohort - 1)}>Previous<//>
      <${Button} isOff=${cohort >= cohorts} onClick=${() => moveTo(cohort + 1)}>Next<//>
    </div>
  <//>`;
}

function TierDialog({ board, member, tier }) {
  const [values, bind] = useValues({ tier: tier ?? board.league.tiers[0] });
  async function act() {
    const set = await change("PUT", path`boards/${board.name}/members/${member}/league`, values);
    return `${nameText(member)} plays in ${set.tier} from period ${set.period} on.`;
  }
  return html`<${Dialog} title=${html`Set the tier of ${name(member)}`} verb="Set tier" isHarmless act=${act}>
    <p>It holds for the next period, whatever their rank in this one.</p>
    <${Field} label="Tier" options=${board.league.tiers} ...${bind("tier")} />
  <//>`;
}

// MembersCohort is the cohort of a member's page.
export function MembersCohort({ view, board }) {
  const { isAdmin } = useCaller();
  const { member, period } = view;
  const read = () =>
    orNull("member_not_found", get(path`boards/${board.name}/members/${member}/league` + query({ period })));
  const load = useLoad(read, [board.name, member, period], 5);
  const seat = load.data;
  function show() {
    if (seat?.pending) return html`<${Empty} title="Waiting for a seat">Their score counts meanwhile.<//>`;
    if (!seat) return html`<${Empty} title="Not in a cohort in this period" />`;
    return html`<${Entries} entries=${seat.entries} board=${board} view=${view} marked=${member} />`;
  }
  const dialog = () => html`<${TierDialog} board=${board} member=${member} tier=${seat?.tier} />`;
  return html`<${Card} title=${seat?.tier ? html`${name(seat.tier)}, cohort ${number(seat.cohort)}` : "League"}
    tools=${isAdmin && html`<${Opener} dialog=${dialog}>Set tier<//>`}>
    <${Loaded} load=${load}>${show}<//>
  <//>`;
}
