/** The query image and its bounding box. The file is sent unchanged: a canvas has only 8 bits. */

import { encodeBase64 } from "./api.js";
import { $, clampFraction, setDragHandler } from "./dom.js";

const KEY_STEP = 0.02; // of the image's width or height
const MIN_BOX_SIZE = 0.005;
const DEFAULT_BOX = [0.4, 0.2, 0.6, 0.8];
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let file = null;
let box = null; // x1, y1, x2, y2, as fractions of the image

export function setFile(newFile) {
  URL.revokeObjectURL($("query-image").src);
  file = newFile;
  if (file) $("query-image").src = URL.createObjectURL(file);
  $("query-image").alt = file?.name ?? "";
  $("preview").hidden = !file;
  $("drop-zone").hidden = Boolean(file);
  $("file").value = "";
  $("modality").value = "auto";
  setBox(null);
  $(file ? "box-editor" : "file").focus();
}

export async function buildQuery() {
  if (!file) return {};
  const { naturalWidth: width, naturalHeight: height } = $("query-image");
  const toPixels = (value, index) => value * (index % 2 ? height : width);
  const boxes = box && width ? [box.map(toPixels)] : null;
  return { images: [await encodeBase64(file)], boxes, modality: $("modality").value };
}

function setBox(corners) {
  const [x1, y1, x2, y2] = corners?.map(clampFraction) ?? [];
  box = x2 - x1 > MIN_BOX_SIZE && y2 - y1 > MIN_BOX_SIZE ? [x1, y1, x2, y2] : null;
  $("box").hidden = !box;
  $("box").style.inset = [y1, 1 - x2, 1 - y2, x1].map((value) => `${100 * value}%`).join(" ");
}

setDragHandler($("box-editor"), ([x0, y0]) => {
  setBox(null);
  return ([x, y]) => setBox([Math.min(x0, x), Math.min(y0, y), Math.max(x0, x), Math.max(y0, y)]);
});

$("box-editor").onkeydown = (event) => {
  if (event.key === "Escape") setBox(null);
  if (!(event.key in DIRECTIONS)) return;
  event.preventDefault();
  const shiftCoordinate = (value, index) =>
    event.shiftKey && index < 2 ? value : value + KEY_STEP * DIRECTIONS[event.key][index % 2];
  setBox(box?.map(shiftCoordinate) ?? DEFAULT_BOX);
};
$("file").onchange = () => setFile($("file").files[0]);
$("remove").onclick = () => setFile(null);
