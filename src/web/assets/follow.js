// Keeps a view up with the state, and tells the user when that is slow or fails.
import { byId } from "./dom.js";

let running = 0;

/** @param {() => Promise<void>} work */
export async function showWhileBusy(work) {
  const banner = byId("error");

  if (!running++) banner.hidden = true;
  document.body.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    banner.textContent = error instanceof Error ? error.message : String(error);
    banner.hidden = false;
  } finally {
    document.body.ariaBusy = String(--running > 0);
  }
}

/**
 * Runs `update` whenever `ask` gives something new. Only one runs at a time, and then the newest
 * request is next, so a drag redraws as fast as the backend can answer.
 * @template Request
 * @param {App["store"]} store
 * @param {(state: State) => Request} ask
 * @param {(request: Request) => Promise<void>} update
 * @returns {() => void} Asks again, for a request that depends on more than the state.
 */
export function follow(store, ask, update) {
  let [asked, answered] = ["", ""];
  let isRunning = false;
  const isStale = () => JSON.stringify(ask(store.state)) !== answered;

  async function catchUp() {
    isRunning = true;
    try {
      while (isStale()) {
        const request = ask(store.state);

        [asked, answered] = [JSON.stringify(request), ""];
        await update(request);
        answered = asked;
      }
    } finally {
      isRunning = false;
    }
  }

  function check() {
    if (!isRunning && isStale()) showWhileBusy(catchUp);
  }

  store.watch(check);
  // The banner of a failure resizes the page, which is no reason to try the same again.
  return () => JSON.stringify(ask(store.state)) !== asked && check();
}
