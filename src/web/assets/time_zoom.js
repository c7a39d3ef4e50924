// Zooming and moving the timeline, for profiles that are too long to see a moment in.
import { byId, onKeys, setDisabled } from "./dom.js";
import { MICROSECOND, MILLISECOND } from "./format.js";
import { hasTracedTimes } from "./grid.js";
import { clamp, middle } from "./numbers.js";
import { shownDataset, targetOf } from "./picker.js";
import { visibleSpan } from "./scene.js";

const STEP = 3;
const WHEEL_PAUSE_MS = 500;

/**
 * @param {App} app
 * @param {() => number | undefined} cursorTime That of the keyboard's cursor, if there is one.
 */
export function mountTimeZoom(app, cursorTime) {
  const { store, summary } = app;
  const whole = () => shownDataset(summary, store.state).span_ns;
  const visible = () => visibleSpan(shownDataset(summary, store.state), store.state);
  const length = () => visible().end - visible().start;
  const least = () =>
    20 * (hasTracedTimes(shownDataset(summary, store.state)) ? MICROSECOND : MILLISECOND);
  let lastWheel = -Infinity;

  /**
   * @param {number} time It goes to `place`, from 0 at the left to 1 at the right, if it can.
   * @param {number} wanted The length.
   */
  function show(time, wanted, place = 0.5, continues = false) {
    const size = Math.round(Math.max(wanted, least()));
    const start = Math.round(clamp(time - place * size, 0, whole() - size));

    store.set({ visible: size < whole() ? { start, end: start + size } : null }, continues);
  }

  /**
   * The keyboard's cursor keeps its place on the screen.
   * @param {number} wanted The length.
   */
  function showAroundCursor(wanted) {
    const time = clamp(cursorTime() ?? middle(visible()), visible().start, visible().end);

    show(time, wanted, (time - visible().start) / length());
  }

  function zoomIn() {
    const range = store.state[targetOf(app)];
    const fit = range ? 1.5 * (range.end - range.start) : Infinity;

    if (range) show(middle(range), fit < 0.8 * length() ? fit : length() / STEP);
    else showAroundCursor(length() / STEP);
  }

  const controls = [
    { id: "zoom-in", keys: "+=", act: zoomIn, applies: () => length() > least() },
    {
      id: "zoom-out",
      keys: "-",
      act: () => showAroundCursor(length() * STEP),
      applies: () => length() < whole(),
    },
    {
      id: "zoom-all",
      keys: "0",
      act: () => store.set({ visible: null }),
      applies: () => length() < whole(),
    },
    {
      id: "earlier",
      keys: ",",
      act: () => show(visible().start, length()),
      applies: () => visible().start > 0,
    },
    {
      id: "later",
      keys: ".",
      act: () => show(visible().end, length()),
      applies: () => visible().end < whole(),
    },
  ];

  for (const { id, keys, act, applies } of controls) {
    const button = byId(id, HTMLButtonElement);

    button.addEventListener("click", () => applies() && act());
    for (const key of keys) onKeys(document.body, { [key]: () => button.click() });
    store.watch(() => setDisabled(button, !applies()));
  }
  byId("plots").addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    const { left, width } = byId("heat-map").getBoundingClientRect();
    const place = clamp((event.clientX - left) / width, 0, 1);
    const factor = 2 ** clamp(event.deltaY / 150, -1, 1);

    event.preventDefault();
    show(
      visible().start + place * length(),
      length() * factor,
      place,
      event.timeStamp - lastWheel < WHEEL_PAUSE_MS,
    );
    lastWheel = event.timeStamp;
  });
}
