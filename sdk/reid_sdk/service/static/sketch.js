/** The canvas on which a sketch query is drawn. */

import { $, setDragHandler } from "./dom.js";

const canvas = $("sketch-canvas");
const context = Object.assign(canvas.getContext("2d"), {
  fillStyle: "white",
  lineWidth: 2.5,
  lineCap: "round",
  lineJoin: "round",
});
const strokes = [];

export function buildQuery() {
  return strokes.length ? { images: [canvas.toDataURL().split(",")[1]], modality: "sketch" } : {};
}

function drawStrokes() {
  context.fillRect(0, 0, canvas.width, canvas.height);
  for (const points of strokes) {
    context.beginPath();
    for (const [x, y] of points) context.lineTo(x * canvas.width, y * canvas.height);
    context.stroke();
  }
}

function removeStrokes(startIndex) {
  strokes.splice(startIndex);
  drawStrokes();
}

setDragHandler(canvas, (startPoint) => {
  const points = [startPoint, startPoint];
  strokes.push(points);
  drawStrokes();
  return (point) => {
    points.push(point);
    drawStrokes();
  };
});
$("undo").onclick = () => removeStrokes(-1);
$("clear").onclick = () => removeStrokes(0);
drawStrokes();
