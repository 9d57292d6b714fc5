// A page's address is in the URL's fragment, like #/board?board=arena&period=3.
import { query } from "./api.js";
import { useEffect, useLayoutEffect, useState } from "./view.js";

export const href = (page, fields = {}) => `#/${page}${query(fields)}`.replace(/\?$/, "");

export function go(page, fields) {
  location.hash = href(page, fields);
}

// holds has a function for each thing that would be lost with the page. It says whether to leave all the same.
const holds = new Set();

export const mayLeave = () => [...holds].every((ask) => ask());

addEventListener("beforeunload", (event) => holds.size > 0 && event.preventDefault());

// useHold calls ask before the page is left, for as long as isHeld is true.
export function useHold(isHeld, ask) {
  useLayoutEffect(() => {
    if (!isHeld) return;
    holds.add(ask);
    return () => holds.delete(ask);
  }, [isHeld]);
}

// goAfterChange leaves a page whose edits have just been saved, or whose subject is gone.
export function goAfterChange(page, fields) {
  holds.clear();
  go(page, fields);
}

export function useAddress() {
  const [hash, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    function follow() {
      if (location.hash === hash) return;
      if (mayLeave()) setHash(location.hash);
      else history.pushState(null, "", hash || "#/");
    }
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, [hash]);
  const [, page = "", search] = hash.match(/^#\/(\w*)\??(.*)/s) ?? [];
  return { page, view: Object.fromEntries(new URLSearchParams(search)) };
}

export function useTitle(...parts) {
  const title = [...parts, "Rung"].filter(Boolean).join(" · ");
  useEffect(() => {
    document.title = title;
  }, [title]);
}
