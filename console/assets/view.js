// The view library. Whatever is put into a template becomes text or an attribute's value, never markup.
import htm from "./htm.js";
import { h } from "./preact.js";

export { createContext, render } from "./preact.js";
export { useContext, useEffect, useId, useLayoutEffect, useRef, useState } from "./preact-hooks.js";

export const html = htm.bind(h);
