/** The result grid, the timeline, and the crops that the user has added to the query. */

import { fetchCrop } from "./api.js";
import { $, createElement } from "./dom.js";

const HIGHLIGHTED_RANK_COUNT = 3;

export const selectedCrops = new Map(); // from a crop's id to its list item in the query form

const formatTime = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
const formatCount = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
const getCameraLabel = (match) => match.camera ?? "No camera";

function formatOffset(seconds) {
  const parts = [seconds / 3600, (seconds / 60) % 60, seconds % 60];
  return parts.map((part) => String(Math.floor(part)).padStart(2, "0")).join(":");
}

export function renderMatches(matches, onSelectionChange) {
  const cards = matches.map((match, index) => createCard(match, index + 1, onSelectionChange));
  $("results").replaceChildren(...cards.map((card) => createElement("li", {}, card)));
  renderTimeline(matches.map((match, index) => ({ ...match, rank: index + 1, card: cards[index] })));
}

export function formatSummary({ matches, coverage, threshold, modality, untimed_count }) {
  const untimedNotice =
    untimed_count && `The time filter excluded ${formatCount(untimed_count, "crop")} with no time.`;
  const sentences = matches.length
    ? [
        threshold !== null &&
          !matches.some((match) => match.passes) &&
          "No one passes the threshold: these are only the nearest.",
        `Searched ${formatCount(coverage.tracks, "track")} by ${modality}.`,
        untimedNotice,
        "Choose a result to add it to the query.",
      ]
    : ["The gallery has no crops for these cameras and times.", untimedNotice];
  return sentences.filter(Boolean).join(" ");
}

function createCropImage(id) {
  const image = createElement("img", { alt: "", onload: () => URL.revokeObjectURL(image.src) });
  fetchCrop(id).then(
    (blob) => (image.src = URL.createObjectURL(blob)),
    () => (image.alt = "The crop did not load"),
  );
  return image;
}

function createCard(match, rank, onSelectionChange) {
  const fileName = match.path?.split(/[\\/]/).pop() ?? "Video";
  const details = [
    match.track !== null && `Track ${match.track}`,
    match.time && formatTime(match.time),
    match.offset !== null && `${fileName} at ${formatOffset(match.offset)}`,
    `Score ${match.score.toFixed(2)}${match.passes ? ", passes" : ""}`,
  ];
  const onclick = () => toggleCrop(match.id, onSelectionChange);
  return createElement(
    "button",
    { type: "button", ariaPressed: selectedCrops.has(match.id), onclick },
    createCropImage(match.id),
    createElement("strong", {}, `${rank}. ${getCameraLabel(match)}`),
    ...details.filter(Boolean).map((text) => createElement("small", {}, text)),
  );
}

function toggleCrop(id, onSelectionChange) {
  if (!selectedCrops.delete(id)) {
    const onclick = () => toggleCrop(id, onSelectionChange);
    const properties = { type: "button", ariaLabel: "Remove this crop from the query", onclick };
    const button = createElement("button", properties, createCropImage(id), "×");
    selectedCrops.set(id, createElement("li", {}, button));
  }
  $("selected-crops").replaceChildren(...selectedCrops.values());
  onSelectionChange();
}

function renderTimeline(matches) {
  const timedMatches = matches.filter((match) => match.time);
  $("timeline").hidden = !timedMatches.length;
  if (!timedMatches.length) return;
  const times = timedMatches.map((match) => Date.parse(match.time));
  const [startTime, endTime] = [Math.min(...times), Math.max(...times)];
  const createMarker = ({ rank, time, card }) => {
    const title = `Result ${rank}, ${formatTime(time)}`;
    const className = rank <= HIGHLIGHTED_RANK_COUNT ? "highlighted" : "";
    // It is not a tab stop, because its card shows the same time.
    const properties = { type: "button", title, ariaLabel: title, className, tabIndex: -1 };
    const marker = createElement("button", properties, String(rank));
    marker.onclick = () => card.focus();
    marker.style.left = `${(100 * (Date.parse(time) - startTime)) / (endTime - startTime || 1)}%`;
    marker.style.zIndex = matches.length - rank;
    return marker;
  };
  const rows = [...Map.groupBy(timedMatches, getCameraLabel)];
  rows.sort(([a], [b]) => a.localeCompare(b));
  const labels = [startTime, endTime].map((time) => createElement("small", {}, formatTime(time)));
  $("timeline").replaceChildren(
    ...rows.flatMap(([camera, cameraMatches]) => [
      createElement("span", {}, camera),
      createElement("div", { className: "timeline-row" }, ...cameraMatches.map(createMarker)),
    ]),
    createElement("div", { className: "axis" }, ...labels),
  );
}
