// Requests to the node that served the page.

export const key = {
  get: () => sessionStorage.getItem("rung-key"),
  set: (value) => (value ? sessionStorage.setItem("rung-key", value) : sessionStorage.removeItem("rung-key")),
};

export class Refusal extends Error {
  constructor(status, code, detail) {
    super(detail);
    Object.assign(this, { status, code });
  }
}

// Every number becomes its text, as a double cannot hold every score.
export const parse = (text) =>
  JSON.parse(text.replace(/"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g, (token) => (token[0] === '"' ? token : `"${token}"`)));

// path`boards/${name}` escapes what is put in.
export function path(parts, ...names) {
  if (names.some((name) => name === "." || name === "..")) {
    throw new Refusal(
      0,
      "unreachable",
      "A browser cannot ask for a name that is one or two dots. Use the rung command.",
    );
  }
  return "v1/" + String.raw(parts, ...names.map(encodeURIComponent));
}

export const query = (fields) => "?" + new URLSearchParams(Object.entries(fields).filter(([, value]) => value));

async function open(method, url, body, signal) {
  let response;
  try {
    response = await fetch(url, {
      method,
      signal,
      cache: "no-store",
      body: body && JSON.stringify(body),
      headers: key.get() ? { Authorization: "Bearer " + key.get() } : {},
    });
  } catch (error) {
    throw signal?.aborted ? error : new Refusal(0, "unreachable", "The node does not answer.");
  }
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  throw new Refusal(response.status, problem.code, problem.detail ?? `The answer was ${response.status}.`);
}

export async function call(method, url, body) {
  const text = await (await open(method, url, body)).text();
  return text && parse(text);
}

export const get = (url) => call("GET", url);

// watch reads server-sent events by fetch, as EventSource cannot send a key. It ends only by failing.
export async function watch(url, signal, take) {
  const reader = (await open("GET", url, undefined, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const events = (rest + part.value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      const data = event.split("\n").find((line) => line.startsWith("data: "));
      const answer = data && parse(data.slice(6));
      if (answer?.code) throw new Refusal(Number(answer.status), answer.code, answer.detail);
      if (answer) take(answer);
    }
  }
  throw new Refusal(0, "unreachable", "The node ended the stream.");
}
