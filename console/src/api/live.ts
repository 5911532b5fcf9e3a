import { useEffect, useState, useSyncExternalStore } from "react";
import { PREFIX } from "./client";
import { queries, refresh } from "./queries";

const GATHER_MS = 700;
/** The server ends each stream after a minute, so a short gap is no loss. */
const GRACE_MS = 5000;
/** So a stream that lasts this long has hung. */
const STALL_MS = 75_000;
const REOPEN_MS = 3000;

/** Cancelling a read could starve a slow page. One under way may be too old, so it is repeated. */
async function catchUp(): Promise<void> {
  const patiently = { cancelRefetch: false };
  const underWay = queries.getQueryCache().findAll({ fetchStatus: "fetching" });
  await queries.invalidateQueries({}, patiently);
  await queries.invalidateQueries({ predicate: (query) => underWay.includes(query) }, patiently);
}

/** Reads the screen anew after each burst of events. Gives the function that ends this. */
function follow(tell: (lost: boolean) => void): () => void {
  let source: EventSource;
  let stale = false;
  let gathering: number | undefined;
  let grace: number | undefined;
  let reopening: number | undefined;
  let stall: number | undefined;

  async function gathered() {
    stale = false;
    await catchUp();
    gathering = undefined;
    if (stale) changed();
  }

  function changed() {
    stale = true;
    gathering ??= setTimeout(() => void gathered(), GATHER_MS);
  }

  function watch() {
    clearTimeout(stall);
    stall = setTimeout(() => {
      tell(true);
      source.close();
      open();
    }, STALL_MS);
  }

  function open() {
    watch();
    source = new EventSource(`${PREFIX}/events/stream`);
    source.onmessage = changed;
    source.onopen = () => {
      clearTimeout(grace);
      grace = undefined;
      tell(false);
      watch();
      // This makes up for a gap, and bounds the age of what no visible event announces.
      changed();
    };
    source.onerror = () => {
      grace ??= setTimeout(() => tell(true), GRACE_MS);
      // After a refusal the browser gives up, and a new stream starts from the present.
      if (source.readyState === source.CLOSED) {
        clearTimeout(stall);
        refresh();
        reopening = setTimeout(open, REOPEN_MS);
      }
    };
  }

  open();
  return () => {
    source.close();
    stale = false;
    for (const timer of [gathering, grace, reopening, stall]) clearTimeout(timer);
  };
}

function watchVisibility(changed: () => void) {
  document.addEventListener("visibilitychange", changed);
  return () => document.removeEventListener("visibilitychange", changed);
}

/** Keeps the screen current through the event stream, and tells whether that is lost. */
export function useLiveUpdates(): boolean {
  const [lost, setLost] = useState(false);
  // A browser allows six connections to a server, so hidden tabs must give theirs up.
  const hidden = useSyncExternalStore(watchVisibility, () => document.hidden);
  useEffect(() => (hidden ? undefined : follow(setLost)), [hidden]);
  return lost;
}
