/** The entry point: sign-in, and submission of the query form. */

import { AuthorizationError, fetchCameras, searchGallery, tokenStore } from "./api.js";
import { $, createElement } from "./dom.js";
import * as image from "./image.js";
import { formatSummary, renderMatches, selectedCrops } from "./results.js";
import * as sketch from "./sketch.js";

const RESULT_COUNT = 24;
const modeInput = $("query").elements.mode;
let latestRequestId = 0; // a response to any earlier request is discarded

function setSignedIn(isSignedIn, errorMessage = "") {
  $("sign-in").hidden = isSignedIn;
  document.querySelector("main").hidden = $("sign-out").hidden = !isSignedIn;
  $("sign-in-error").textContent = errorMessage;
  if (!isSignedIn) $("token").focus();
}

async function loadCameras() {
  try {
    const cameras = await fetchCameras();
    const checkboxes = cameras.filter(({ camera }) => camera).map(({ camera }) => {
      const input = createElement("input", { type: "checkbox", value: camera });
      return createElement("label", {}, input, camera);
    });
    $("cameras").replaceChildren($("cameras").firstChild, ...checkboxes);
    $("cameras").hidden = !checkboxes.length;
    $("status").textContent = cameras.length
      ? "Give a picture, a sketch or a description of the person."
      : "The gallery is empty.";
    setSignedIn(true);
  } catch (error) {
    setSignedIn(false, error.message);
  }
}

async function buildQuery() {
  const cameras = [...$("cameras").querySelectorAll(":checked")].map((input) => input.value);
  const readTime = (id) => ($(id).value ? new Date($(id).value).toISOString() : null);
  return {
    ...(await (modeInput.value === "sketch" ? sketch : image).buildQuery()),
    text: $("text").value.trim() || null,
    like: [...selectedCrops.keys()],
    camera: cameras.length ? cameras : null,
    since: readTime("since"),
    until: readTime("until"),
    top: RESULT_COUNT,
  };
}

async function submitSearch() {
  const requestId = ++latestRequestId;
  $("output").ariaBusy = true;
  $("status").textContent = "Searching…";
  $("error").textContent = "";
  const result = await buildQuery().then(searchGallery).catch((error) => error);
  if (requestId !== latestRequestId) return;
  const hadFocus = $("results").contains(document.activeElement);
  const hasFailed = result instanceof Error;
  $("output").ariaBusy = false;
  $("status").textContent = hasFailed ? "" : formatSummary(result);
  $("error").textContent = hasFailed ? result.message : "";
  renderMatches(hasFailed ? [] : result.matches, submitSearch);
  if (hadFocus) $("results").querySelector("button")?.focus();
  if (result instanceof AuthorizationError) setSignedIn(false, result.message);
}

function updatePanes() {
  $("image-pane").hidden = modeInput.value !== "image";
  $("sketch-pane").hidden = modeInput.value !== "sketch";
}

function handleFileTransfer(event) {
  const [file] = (event.dataTransfer ?? event.clipboardData).files;
  if (!file) return;
  event.preventDefault();
  modeInput.value = "image";
  updatePanes();
  image.setFile(file);
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  tokenStore.set($("token").value.trim());
  $("token").value = "";
  loadCameras();
};
$("sign-out").onclick = () => {
  tokenStore.clear();
  location.reload();
};
$("query").onsubmit = (event) => {
  event.preventDefault();
  submitSearch();
};
$("query").onchange = updatePanes;
document.ondrop = handleFileTransfer;
document.addEventListener("paste", handleFileTransfer);
document.ondragover = (event) => event.preventDefault();
$("time-zone").textContent = `Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}.`;
if (tokenStore.get()) loadCameras();
else setSignedIn(false);
