// What both pages need: elements, requests and polling. Text only ever becomes text nodes, never markup.

export const $ = (id) => document.getElementById(id);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);
export const quiet = (text) => text && h("p", { class: "quiet" }, text);
/** A list's item: a headline with a badge, over details that take the whole width. */
export const row = (headline, mark, ...details) => h("li", {}, h("div", {}, headline), mark, ...details);
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Replaces an element's children unless they are the same, so that focus and screen readers are left alone. */
export function fill(node, ...children) {
  const fresh = h("div", {}, ...children);
  if (fresh.innerHTML !== node.innerHTML) node.replaceChildren(...fresh.childNodes);
}

export function duration(seconds) {
  const whole = Math.max(Math.round(seconds), 0), minutes = Math.round(whole / 60);
  if (whole < 100) return `${whole} s`;
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
  return `${Math.round(minutes / 1440)} days`;
}

const ROOT = new URL("..", import.meta.url);

/** GETs `path`, or POSTs `body` to it. Throws an Error whose message is for the user, and which may be `unanswered`. */
export async function ask(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response, content;
  try {
    response = await fetch(new URL(path, ROOT), { ...post, signal: AbortSignal.timeout(15000) });
    content = await response.json();
  } catch {
    throw Object.assign(new Error("The device does not answer."), { unanswered: true });
  }
  // The session has ended, and this address now shows the login.
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(`${sentence(content.error)}.`);
  return content;
}

const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

/** Calls `step` again and again until it returns false. A hidden tab asks the device for nothing. */
export async function repeat(milliseconds, step) {
  for (;;) {
    const pause = sleep(milliseconds);
    try {
      if (!document.hidden && (await step()) === false) return;
    } catch {
      await sleep(1000);
    }
    await pause;
  }
}

export function showProblems(problems) {
  fill($("problems"), problems.map((text) => h("p", { class: "notice bad" }, sentence(text))));
}

const STILL_LOGGED_IN = "You are still logged in, because the device does not answer. Leave this page open, and it logs you out as soon as it can.";

/** Gives the device's state to `show` each second, and says so when it has none. Returns a way to ask at once. */
export function follow(show) {
  let asked = 0, shown = 0, leaving = false;
  const setLive = (live) => {
    document.body.classList.toggle("stale", !live);
    $("link").className = `badge ${live ? "good" : "bad"}`;
    fill($("link"), live ? "Live" : "No connection");
  };
  async function refresh() {
    const turn = ++asked, late = setTimeout(setLive, 4000, false);
    const state = await ask("page/state").catch(() => null);
    clearTimeout(late);
    if (turn < shown) return;
    shown = turn;
    setLive(Boolean(state));
    if (!state) return showProblems([leaving ? STILL_LOGGED_IN : "The device does not answer, so nothing below is current. Trying again."]);
    if (leaving) return logOut();
    $("logout").hidden = !state.login;
    document.querySelector("main").hidden = false;
    await show(state);
  }
  function logOut() {
    leaving = true;
    ask("logout", {}).then(() => location.reload(), () => (showProblems([STILL_LOGGED_IN]), scrollTo(0, 0)));
  }
  $("logout").onclick = logOut;
  repeat(1000, () => refresh().catch(reportError));
  return refresh;
}
