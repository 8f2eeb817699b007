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

/** Compares names as people do, so that r2 comes before r10. */
export const naturally = new Intl.Collator(undefined, { numeric: true }).compare;
export const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(16);

/** What this tab remembers through a reload. */
export const recall = (key) => JSON.parse(sessionStorage.getItem(`doortally-${key}`));
export const keep = (key, value) => sessionStorage.setItem(`doortally-${key}`, JSON.stringify(value));

/**
 * Gives an element these children. It changes the ones that it has, where it can, so that a press, the focus and
 * screen readers are left alone. The focus follows its element's id to another row.
 */
export function fill(node, ...children) {
  const focused = node.contains(document.activeElement) && document.activeElement.id;
  patch(node, h("div", {}, ...children));
  if (focused && document.activeElement.id !== focused) $(focused)?.focus({ preventScroll: true });
}

function patch(node, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((child, place) => {
    const old = node.childNodes[place];
    if (!old) node.append(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else if (old.isEqualNode(child)) return;
    else if (old.nodeType === Node.TEXT_NODE) old.data = child.data;
    else {
      for (const name of old.getAttributeNames()) if (!child.hasAttribute(name)) old.removeAttribute(name);
      // The content policy lets a script set a style, but not as an attribute.
      for (const { name, value } of child.attributes) name === "style" ? (old.style.cssText = value) : old.setAttribute(name, value);
      patch(old, child);
    }
  });
  while (node.childNodes.length > wanted.length) node.lastChild.remove();
}

export function saveFile(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

export function duration(seconds) {
  const whole = Math.max(Math.round(seconds), 0), minutes = Math.round(whole / 60);
  if (whole < 100) return `${whole} s`;
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
  return `${Math.round(minutes / 1440)} days`;
}

const ROOT = new URL("..", import.meta.url);

/**
 * GETs `path`, or POSTs `body` to it, and gives the answer's JSON, or the whole `file`, however long that takes.
 * Throws an Error whose message is for the user. It is `unanswered` if the device is silent, and `passing` in any outage.
 */
export async function ask(path, body, { file = false } = {}) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response, content;
  try {
    response = await fetch(new URL(path, ROOT), { ...post, signal: file ? null : AbortSignal.timeout(15000) });
    content = await (file && response.ok ? response.blob() : response.json());
  } catch {
    throw Object.assign(new Error("The device does not answer."), { unanswered: true, passing: true });
  }
  // The session has ended, and this address now shows the login.
  if (response.status === 401) location.reload();
  if (!response.ok) throw Object.assign(new Error(`${sentence(content.error)}.`), { passing: response.status === 503 });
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

/** Each problem is a sentence, or a list of text and links. */
export function showProblems(problems) {
  fill($("problems"), problems.map((each) => h("p", { class: "notice bad" }, Array.isArray(each) ? each : sentence(each))));
}

const STILL_LOGGED_IN = "You are still logged in, because the device does not answer. Leave this page open, and it logs you out as soon as it can.";

/**
 * Gives the device's state to `show` each second, and says so when it has none. Returns a way to ask at once.
 * `trouble(state)` gives the words that take the place of "Live" while the device answers and cannot count.
 */
export function follow(show, trouble) {
  let asked = 0, shown = 0, leaving = false;
  const setLive = (state) => {
    const words = state ? trouble(state) : "No connection";
    document.body.classList.toggle("stale", !state);
    $("link").className = `badge ${words ? "bad" : "good"}`;
    fill($("link"), words || "Live");
  };
  async function refresh() {
    const turn = ++asked, late = setTimeout(setLive, 4000, null);
    const state = await ask("page/state").catch(() => null);
    clearTimeout(late);
    if (turn < shown) return;
    shown = turn;
    setLive(state);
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
