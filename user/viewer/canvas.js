// SPDX-License-Identifier: MIT
/** What the views that draw share. */

export const FONT_SIZE = 11;
/** A letter or two would only be noise. */
const MIN_TEXT_WIDTH = 28;

/**
 * Sizes and clears a canvas; its context then counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
export function beginDrawing(canvas, width, height) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const style = getComputedStyle(canvas);
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) {
    Object.assign(canvas, { width: across, height: down });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  }
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = `${FONT_SIZE}px ${style.fontFamily}`;
  context.textBaseline = "middle";
  context.imageSmoothingEnabled = false;
  /** @param {string} name */
  const colour = (name) => style.getPropertyValue(`--${name}`);
  const ink = { text: colour("text"), faint: colour("faint"), line: colour("line"),
    panel: colour("panel"), band: colour("band"), accent: colour("accent") };
  return { context, ink, width, height, family: style.fontFamily };
}

/** @typedef {ReturnType<typeof beginDrawing>} Surface */

/**
 * Draws as much of `text` as fits, and returns the width taken.
 * @param {CanvasRenderingContext2D} context @param {string} text
 * @param {number} x @param {number} y @param {number} room
 */
export function drawFitted(context, text, x, y, room) {
  if (room < MIN_TEXT_WIDTH) return 0;
  let shown = text.slice(0, room / 3), width = context.measureText(shown).width;
  for (let length = shown.length; width > room && length > 0;) {
    length = Math.min(length - 1, Math.floor(length * room / width));
    shown = `${text.slice(0, length)}…`;
    width = context.measureText(shown).width;
  }
  context.fillText(shown, x, y + 0.5);
  return width;
}

/**
 * The same for a function's name, whose outer namespaces give way first.
 * @param {CanvasRenderingContext2D} context @param {string} name
 * @param {number} x @param {number} y @param {number} room
 */
export function drawFunctionName(context, name, x, y, room) {
  const parts = room < MIN_TEXT_WIDTH ? [] : name.split("::");
  // A name such as Engine::call or Node::operator() means nothing without its class.
  const least = parts.length && parts[parts.length - 1].length > 10 ? 1 : 2;
  while (parts.length > least && context.measureText(parts.join("::")).width > room) parts.shift();
  return drawFitted(context, parts.join("::"), x, y, room);
}

/**
 * Returns a function that has `draw` called once, before the next frame.
 * @param {() => void} draw
 */
export function onNextFrame(draw) {
  let pending = false;
  return () => {
    if (pending) return;
    pending = true;
    requestAnimationFrame(() => {
      pending = false;
      draw();
    });
  };
}

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(value, high));
}
