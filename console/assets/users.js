// The users who cause events, such as those who like a post: their events, voiding those, and blocking them.
import { go, useTitle } from "./address.js";
import { change, get, path, slowSeconds } from "./api.js";
import { useCaller } from "./caller.js";
import { Dialog, Opener, useValues } from "./dialog.js";
import { EventTable, withBoards } from "./events.js";
import { name, nameText, number, plural, sentence } from "./format.js";
import { AsOf, Pages, useLoad, usePages } from "./loading.js";
import { Ask, badge, Card, Empty, Field, Heading } from "./ui.js";
import { html } from "./view.js";

function BlockDialog({ user, isBlocked }) {
  async function act() {
    await change(isBlocked ? "DELETE" : "PUT", path`blocked/${user}`);
    return `${nameText(user)} is ${isBlocked ? "no longer " : ""}blocked.`;
  }
  const effect = isBlocked ? "count again" : "are recorded, and count nothing";
  const verb = isBlocked ? "Unblock" : "Block";
  return html`<${Dialog} title=${html`${verb} ${name(user)}?`} verb=${verb} isHarmless=${isBlocked} act=${act}>
    <p>Their further events ${effect}. Earlier ones stay as they are.</p>
  <//>`;
}

function VoidAllDialog({ user }) {
  const [values, bind] = useValues();
  async function act() {
    const { voided, left, incomplete } = await change("POST", path`boards/${values.board.trim()}/void`, { user });
    const outcome = `Voided ${plural(voided, "event")}, and ${number(left)} could not be.`;
    return incomplete ? `${outcome} ${sentence(incomplete)}` : outcome;
  }
  return html`<${Dialog} title=${html`Void all events of ${name(user)}?`} verb="Void all" act=${act}>
    <p>The scores on one board become what they would be without this user. This cannot be undone.</p>
    <${Field} label="Board" required ...${bind("board")} />
  <//>`;
}

function User({ user }) {
  const { canModerate } = useCaller();
  const block = useLoad(() => canModerate && get(path`blocked/${user}`), [user], 10).data;
  const pages = usePages({
    url: () => "v1/events",
    fields: { user },
    listed: "events",
    seconds: slowSeconds,
    complete: withBoards,
  });
  const tools = html`
    ${block?.blocked && badge("blocked", "bad")}
    <${AsOf} load=${pages} />
    ${
      block &&
      html`<${Opener} dialog=${() => html`<${BlockDialog} user=${user} isBlocked=${block.blocked} />`}>
      ${block.blocked ? "Unblock" : "Block"}
    <//>`
    }
    <${Opener} kind="danger" dialog=${() => html`<${VoidAllDialog} user=${user} />`}>Void all<//>
  `;
  return html`<${Card} title=${html`Events of ${name(user)}, shard by shard`} tools=${tools}>
    <${Pages} pages=${pages} empty=${html`<${Empty} title="No event that is held names this user" />`}>
      ${(events) => html`<${EventTable} events=${events} withMembers />`}
    <//>
  <//>`;
}

export function UserPage({ view: { user } }) {
  useTitle(user && nameText(user), "Users");
  return html`
    <${Heading} title="Users">
      <${Ask} label="Find a user" name="user" initial=${user} onEnter=${(typed) => go("user", { user: typed })} />
    <//>
    ${
      user
        ? html`<${User} user=${user} />`
        : html`<${Card}>
          <${Empty} title="Find a user by their id">
            A user is who caused an event, such as the reader who liked a post. Rung keeps only a hash of the id, so
            there is no list of them.
          <//>
        <//>`
    }
  `;
}
