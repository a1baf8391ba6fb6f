// Choosing a part of a time axis, with the pointer or the keys.

import { hideTip } from "./widgets.js";

export const RANGE_KEYS = "The up and down arrows narrow and widen the selected range; left and right move it.";

/**
 * Calls `select` as the pointer drags, and when it is let go. A click selects everything.
 * @param {HTMLElement} track
 * @param {(from: number, to: number, isDone: boolean) => void} select in shares of the track's width
 * @param {(at: number, event: PointerEvent) => void} hover
 */
export function trackPointer(track, select, hover) {
  const shareAt = (/** @type {PointerEvent} */ { clientX }) =>
    Math.max(0, Math.min(1, (clientX - track.getBoundingClientRect().left) / track.clientWidth));
  /** @type {number | undefined} */
  let anchor;
  track.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    anchor = shareAt(event);
    track.setPointerCapture(event.pointerId);
  });
  track.addEventListener("pointermove", (event) => {
    const at = shareAt(event);
    if (anchor !== undefined) select(Math.min(anchor, at), Math.max(anchor, at), false);
    hover(at, event);
  });
  track.addEventListener("pointerup", (event) => {
    if (anchor === undefined) return;
    const at = shareAt(event);
    if (Math.abs(at - anchor) * track.clientWidth < 3) select(0, 1, true);
    else select(Math.min(anchor, at), Math.max(anchor, at), true);
  });
  track.addEventListener("lostpointercapture", () => (anchor = undefined));
  track.addEventListener("pointerleave", hideTip);
}

/** Where an arrow key takes a range; nothing for another key. @param {KeyboardEvent} event @param {{from: number, to: number}} range */
export function rangeAfterKey(event, { from, to }) {
  const step = (to - from) / 4;
  /** @type {Record<string, number[] | undefined>} */
  const moves = {
    ArrowLeft: [from - step, to - step],
    ArrowRight: [from + step, to + step],
    ArrowUp: [from + step, to - step],
    ArrowDown: [from - 2 * step, to + 2 * step],
  };
  const move = event.altKey || event.ctrlKey || event.metaKey ? undefined : moves[event.key];
  if (move) event.preventDefault();
  return move;
}

/** Shows which shares of a track are selected. @param {HTMLElement} selection @param {number} from @param {number} to */
export function markRange(selection, from, to) {
  selection.hidden = to - from >= 1;
  Object.assign(selection.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
}
