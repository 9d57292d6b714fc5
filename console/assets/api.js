// Requests to the node that served the page. Every one has a time limit, as a frozen node neither answers nor hangs up.

const readSeconds = 6;
// A change, or a search of the journal, may take a minute.
export const slowSeconds = 70;

export const key = {
  get: () => sessionStorage.getItem("rung-key"),
  set: (value) => (value ? sessionStorage.setItem("rung-key", value) : sessionStorage.removeItem("rung-key")),
};

// A Refusal has the status 0 if there was no answer.
export class Refusal extends Error {
  constructor(status, code, detail) {
    super(detail);
    Object.assign(this, { status, code });
  }

  // mayPass says that the same request may succeed later.
  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

const stringOrNumber = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;

// parse turns every number into its text, as a double cannot hold every score.
const parse = (text) => JSON.parse(text.replace(stringOrNumber, (token) => (token[0] === '"' ? token : `"${token}"`)));

// path`boards/${name}` escapes what is put in.
export function path(parts, ...names) {
  if (names.some((name) => name === "." || name === "..")) {
    throw new Refusal(
      400,
      "invalid_request",
      "A browser cannot ask for a name of one or two dots. Use the rung command.",
    );
  }
  return "v1/" + String.raw(parts, ...names.map(encodeURIComponent));
}

// query leaves out the fields that are empty.
export const query = (fields) => "?" + new URLSearchParams(Object.entries(fields).filter(([, value]) => value));

async function exchange(method, url, { body, headers, seconds, read }) {
  const sentKey = key.get();
  let response, content;
  try {
    response = await fetch(url, {
      method,
      cache: "no-store",
      signal: AbortSignal.timeout(1000 * seconds),
      body: body && JSON.stringify(body),
      headers: { ...headers, ...(sentKey && { Authorization: "Bearer " + sentKey }) },
    });
    content = await (response.ok ? read(response) : response.text());
  } catch {
    const doubt = method === "GET" ? "" : " The change may have been made all the same, so look before you repeat it.";
    throw new Refusal(0, "unreachable", "The node does not answer." + doubt);
  }
  if (response.ok) return { content, headers: response.headers };
  if (response.status === 401 && sentKey === key.get()) dispatchEvent(new Event("unauthorized"));
  const problem = response.headers.get("Content-Type") === "application/problem+json" ? JSON.parse(content) : {};
  throw new Refusal(response.status, problem.code, problem.detail ?? `The answer had the status ${response.status}.`);
}

const readJSON = async (response) => (response.status === 204 ? {} : parse(await response.text()));

// get adds `stale` to an answer that says so only in a header.
export async function get(url, seconds = readSeconds) {
  const { content, headers } = await exchange("GET", url, { seconds, read: readJSON });
  return headers.has("Rung-Stale") ? { ...content, stale: true } : content;
}

// getTagged returns a definition and its ETag.
export async function getTagged(url) {
  const { content, headers } = await exchange("GET", url, { seconds: readSeconds, read: readJSON });
  return { definition: content, tag: headers.get("ETag") };
}

// changeTagged is change, and also returns the answer's ETag.
export async function changeTagged(method, url, body, headers) {
  try {
    const answer = await exchange(method, url, { body, headers, seconds: slowSeconds, read: readJSON });
    return { definition: answer.content, tag: answer.headers.get("ETag") };
  } finally {
    dispatchEvent(new Event("changed"));
  }
}

// change has the page load again afterwards, also if it fails.
export const change = async (...request) => (await changeTagged(...request)).definition;

// download saves an answer as a file. It reports whether that may lack recent writes.
export async function download(url, filename) {
  const { content, headers } = await exchange("GET", url, { seconds: slowSeconds, read: (answer) => answer.blob() });
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: filename });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 1000 * slowSeconds);
  return headers.get("Rung-Stale") === "true";
}

// orNull turns the refusal with some code into null.
export const orNull = (code, request) => request.catch((error) => (error.code === code ? null : Promise.reject(error)));
