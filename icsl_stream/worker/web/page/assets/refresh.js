// Fetches the page again and swaps its live parts. A hidden tab asks for nothing.
const INTERVAL_MS = 4000;
let timer;

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = page.title;
  if (!getSelection().isCollapsed) return; // someone is copying a message
  for (const part of page.querySelectorAll("[data-live]")) {
    const old = document.getElementById(part.id);
    if (old.isEqualNode(part)) continue;
    const places = [...old.querySelectorAll(".scroll")].map(box => [box.scrollLeft, box.scrollTop]);
    const focused = old.contains(document.activeElement) && document.activeElement.getAttribute("href");
    old.replaceWith(part);
    part.querySelectorAll(".scroll").forEach((box, at) => box.scrollTo(...(places[at] ?? [0, 0])));
    if (focused) part.querySelector(`[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }
}

async function turn() {
  if (document.hidden) return;
  document.getElementById("lost").hidden = await refresh().then(() => true, () => false);
  plan(INTERVAL_MS);
}

function plan(delayMs) {
  clearTimeout(timer);
  timer = setTimeout(turn, delayMs);
}

document.addEventListener("visibilitychange", () => plan(0));
plan(document.querySelector("main .notice") ? 0 : INTERVAL_MS);
