/** DOM helpers. */

export const $ = (id) => document.getElementById(id);

/** Strings in `children` become text nodes, never markup. Falsy children are skipped. */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export const clampFraction = (value) => Math.min(Math.max(value, 0), 1);

/** Returns the pointer's [x, y] as fractions of the width and height of `target`. */
function getPointerPosition(target, event) {
  const { left, top, width, height } = target.getBoundingClientRect();
  return [(event.clientX - left) / width, (event.clientY - top) / height].map(clampFraction);
}

/** `onStart` receives a drag's first position, and returns the handler for the later ones. */
export function setDragHandler(target, onStart) {
  target.onpointerdown = (startEvent) => {
    const onMove = onStart(getPointerPosition(target, startEvent));
    target.setPointerCapture(startEvent.pointerId);
    target.onpointermove = (moveEvent) => onMove(getPointerPosition(target, moveEvent));
  };
  target.onlostpointercapture = () => (target.onpointermove = null);
}
