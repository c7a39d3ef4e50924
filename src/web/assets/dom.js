// Building the page. Text only ever goes in as text nodes.

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [type]
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);

  if (!(found instanceof (type ?? HTMLElement))) throw new Error(`The page lacks #${id}.`);
  return /** @type {T} */ (found);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {(Node | string)[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);

  made.append(...children);
  return made;
}

/**
 * @param {Element} button
 * @param {boolean} isPressed
 */
export function setPressed(button, isPressed) {
  button.ariaPressed = String(isPressed);
}

/**
 * Unlike the `disabled` property, this leaves it the focus. Its listener must check for itself.
 * @param {Element} button
 * @param {boolean} isDisabled
 */
export function setDisabled(button, isDisabled) {
  button.ariaDisabled = String(isDisabled);
}

/**
 * @param {HTMLElement} target
 * @param {boolean} isHidden
 * @param {HTMLElement} heir It gets the focus that would be lost.
 */
export function setHidden(target, isHidden, heir) {
  if (isHidden && target === document.activeElement) heir.focus();
  target.hidden = isHidden;
}

/**
 * Places an element along its parent's width, which runs from 0 to 1.
 * @param {HTMLElement} target
 * @param {number} left
 * @param {number} width
 */
export function placeAcross(target, left, width) {
  target.style.left = `${100 * left}%`;
  target.style.width = `${100 * width}%`;
}

/**
 * Clears a canvas, and gives it one pixel for each of the screen's.
 * @param {HTMLCanvasElement} canvas
 */
export function freshContext(canvas) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);

  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  context.clearRect(0, 0, width, height);
  return context;
}

/**
 * @param {HTMLElement} target
 * @param {() => void} listener
 */
export function onResize(target, listener) {
  new ResizeObserver(listener).observe(target);
}

/**
 * Binds plain keys, by their `key` names. Those typed into a field or a dialog are left alone.
 * @param {HTMLElement} target
 * @param {Record<string, (event: KeyboardEvent) => void>} actions
 */
export function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const source = /** @type {Element} */ (event.target);
    const isTaken = event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey;

    if (isTaken || source.closest("input, select, dialog") || !(event.key in actions)) return;
    event.preventDefault();
    actions[event.key](event);
  });
}
