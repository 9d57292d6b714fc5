import { get, key } from "./api.js";
import { card, empty, field, form, h, load } from "./ui.js";
import { boardPage } from "./board.js";
import { clusterPage } from "./cluster.js";
import { boardsPage, changesPage, countersPage, hiddenPage } from "./lists.js";
import { memberPage } from "./member.js";
import { newBoardPage } from "./rules.js";

const pages = {
  "": boardsPage,
  board: boardPage,
  new: newBoardPage,
  member: memberPage,
  counters: countersPage,
  hidden: hiddenPage,
  changes: changesPage,
  cluster: clusterPage,
};
const main = document.querySelector("main"),
  signOut = document.querySelector("#sign-out");
let leaving = new AbortController();

function place(content) {
  leaving.abort();
  leaving = new AbortController();
  document.querySelector("dialog")?.close();
  signOut.hidden = !key.get();
  main.replaceChildren(content(leaving.signal));
}

function route() {
  const [, page = "", search] = location.hash.match(/^#\/(\w*)\??(.*)/s) ?? [];
  const links = [...document.querySelectorAll("nav a")],
    current = links.find((a) => a.dataset.section === page) ?? links[0];
  links.forEach((a) => a.toggleAttribute("aria-current", a === current));
  place((signal) =>
    load(async () => {
      document.querySelector("#region").textContent ||= "Region " + (await get("v1/cluster")).region;
      const make = Object.hasOwn(pages, page) ? pages[page] : () => empty("There is no such page");
      return h("div.stack", await make(Object.fromEntries(new URLSearchParams(search)), signal));
    }),
  );
}

function askForKey() {
  if (main.querySelector("[name=key]")) return;
  const input = h("input", {
    type: "password",
    name: "key",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "off",
  });
  key.set(null);
  place(() =>
    h(
      "div.narrow",
      card(
        "This node needs an API key",
        h(
          "div.padded",
          form(
            async () => {
              key.set(input.value.trim());
              await get("v1/cluster").catch((error) => {
                key.set(null);
                throw error;
              });
              route();
            },
            field("Key", input, "It stays in this tab. Moderating and editing need the role admin."),
            h("button.primary", { type: "submit" }, "Sign in"),
          ),
        ),
      ),
    ),
  );
  input.focus();
}

signOut.addEventListener("click", askForKey);
addEventListener("unauthorized", askForKey);
addEventListener("hashchange", route);
route();
