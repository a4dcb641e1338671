// Keeps the page as the server would draw it now, without disturbing what the reader has opened or typed.

const RETRY_MS = 1000;
// Times, spend and the configuration move on, though no event comes.
const TICK_MS = 5000;
const IDLE_TICK_MS = 60_000;

const main = () => document.querySelector("main");
const toggled = new WeakSet();
let source, fetching, again;
let drawnAt = Date.now();

export function follow() {
  document.addEventListener("click", (event) => {
    const summary = event.target.closest("summary");
    if (summary) toggled.add(summary.parentNode);
  });
  document.addEventListener("visibilitychange", () => (connect(), tick()));
  setInterval(tick, TICK_MS);
  connect();
}

function tick() {
  const isWorking = main().dataset.mark && document.querySelector(".state.running, .badge.running");
  if (!document.hidden && (isWorking || Date.now() - drawnAt >= IDLE_TICK_MS - TICK_MS)) refresh();
}

// A browser has only six connections to a server, so a hidden tab gives up its own.
function connect() {
  source?.close();
  if (document.hidden) return;
  const own = (source = new EventSource(`${document.body.dataset.root}/events?run=${main().dataset.run ?? ""}`));
  own.onmessage = (event) => {
    document.getElementById("offline").hidden = true;
    // A page without a mark is too costly to draw for each event.
    if (event.data !== (main().dataset.mark ?? event.data)) refresh();
  };
  own.onerror = () => {
    own.close();
    // Leaving the page ends the stream too.
    setTimeout(() => {
      if (source !== own) return;
      document.getElementById("offline").hidden = false;
      connect();
    }, RETRY_MS);
  };
}

export async function refresh() {
  if (fetching) return void (again = true);
  fetching = true;
  try {
    const address = new URL(location.href);
    address.searchParams.set("refresh", document.querySelector("[data-version]")?.dataset.version ?? "");
    const page = new DOMParser().parseFromString(await (await fetch(address)).text(), "text/html");
    if (page.querySelector("main")) {
      drawnAt = Date.now();
      document.title = page.title;
      const focused = document.activeElement;
      morph(main(), page.querySelector("main"));
      document.dispatchEvent(new Event("drawn"));
      // An element loses the focus when it is moved, and what is typed next would be taken for shortcuts.
      if (focused !== document.activeElement) focused?.focus({ preventScroll: !focused.closest(".comment") });
    }
  } catch (error) {
    // The stream finds out that the server is gone, and says so.
    if (!(error instanceof TypeError)) throw error;
  } finally {
    fetching = false;
    if (again) (again = false), refresh();
  }
}

// Makes `old` like `fresh`. An element with `data-keep` is left alone until that value changes.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  const keep = fresh.getAttribute("data-keep");
  if (keep !== null ? keep === old.getAttribute("data-keep") : old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === old.getAttribute(name) || (name === "open" && toggled.has(old))) continue;
    value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
  }
  if (keep !== null) return old.replaceChildren(...fresh.childNodes);

  // A form's id must be read as an attribute, since a field may have that name.
  // A button may have the focus, so it never becomes one that does something else.
  const kind = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? ""} ${node.getAttribute?.("data-do") ?? ""}`;
  const unused = Map.groupBy(old.childNodes, kind);
  const wanted = [...fresh.childNodes].map((child) => {
    const match = unused.get(kind(child))?.shift();
    if (match) morph(match, child);
    return match ?? child;
  });
  for (const gone of [...unused.values()].flat()) gone.remove();
  let place = old.firstChild;
  for (const child of wanted) {
    if (child === place) place = place.nextSibling;
    else old.insertBefore(child, place);
  }
}
