// A video's shots, keyframes and scrubber, and the playback of a colorized shot.

import { runServerTask, sendRequest } from "./api.js";
import {
  cloneTemplate,
  createElement,
  drawImageData,
  formatCount,
  getCanvas,
  getElement,
  getInput,
  onClick,
  queryElement,
} from "./dom.js";
import { openPhoto } from "./file-loading.js";
import { showError } from "./notifications.js";
import { flushAllDocuments } from "./persistence.js";
import { hasEdits } from "./project.js";
import { coalesceCalls, sleep } from "./scheduling.js";
import { setState, state, subscribe } from "./store.js";

const THUMBNAIL_SIDE_PX = 160;
const SCRUB_SIDE_PX = 768;
const scrubber = getInput("scrubber");
const playbackCanvas = getCanvas("playback");
const progressBar = queryElement("#playback-progress", HTMLProgressElement);

let renderedAlbumId = "";
let isScrubbing = false;
/** Aborted to stop the playback. @type {AbortController | null} */
let playbackController = null;

/** @param {number} index @param {number} side */
const getFrameUrl = (index, side) => `api/albums/${state.album?.id}/frames/${index}?side=${side}`;

/** @param {Shot} shot */
const listKeyframes = ({ start, stop }) =>
  state.album?.video?.keyframes.filter((index) => start <= index && index < stop) ?? [];

/** @param {number} index */
async function openFrame(index) {
  stopPlayback();
  if (state.album) await openPhoto(state.album, index).catch(showError);
}

/** @param {Shot} shot @param {number} shotIndex */
function createShotCard(shot, shotIndex) {
  const card = cloneTemplate("thumbnail-card");
  const src = getFrameUrl(shot.suggestedIndex, THUMBNAIL_SIDE_PX);
  card.firstElementChild?.replaceWith(createElement("img", { loading: "lazy", alt: "", src }));
  queryElement(".name", HTMLElement, card).textContent = `Shot ${shotIndex + 1}`;
  card.addEventListener("click", () => openFrame(listKeyframes(shot)[0] ?? shot.suggestedIndex));
  return card;
}

function renderTimeline() {
  const { album } = state;
  getElement("timeline").hidden = !album?.video;
  if (!album?.video) return stopPlayback();
  const { currentIndex, video } = album;
  if (album.id !== renderedAlbumId)
    getElement("shots").replaceChildren(...video.shots.map(createShotCard));
  renderedAlbumId = album.id;
  scrubber.max = String(video.shots[video.shots.length - 1].stop - 1);
  if (!isScrubbing) scrubber.valueAsNumber = currentIndex;
  getElement("frame-number").textContent = `Frame ${scrubber.value}`;
  for (const [shotIndex, shot] of video.shots.entries()) {
    const card = getElement("shots").children[shotIndex];
    const keyframes = listKeyframes(shot);
    const defaultText = shot.isColor ? "In colour" : "No key";
    queryElement(".state", HTMLElement, card).textContent = keyframes.length
      ? formatCount(keyframes.length, "key")
      : defaultText;
    card.ariaPressed = String(shot.start <= currentIndex && currentIndex < shot.stop);
    if (card.ariaPressed === "false") continue;
    card.scrollIntoView({ block: "nearest", inline: "nearest" });
    const buttons = keyframes.map((index) =>
      createElement("button", {
        textContent: `Key ${index}`,
        disabled: index === currentIndex,
        onclick: () => openFrame(index),
      }),
    );
    getElement("keyframes").replaceChildren(...buttons);
  }
}

/** The open frame is a keyframe for as long as its project has edits. */
function updateKeyframes() {
  const { album, committed } = state;
  if (!album?.video) return;
  const { currentIndex, video } = album;
  const isKeyframe = hasEdits({ ...committed, pinned: [] });
  if (isKeyframe === video.keyframes.includes(currentIndex)) return;
  const keyframes = isKeyframe
    ? [...video.keyframes, currentIndex].sort((a, b) => a - b)
    : video.keyframes.filter((index) => index !== currentIndex);
  setState({ album: { ...album, video: { ...video, keyframes } } });
}

/** @param {Blob} jpeg @param {() => boolean} isStillNeeded */
async function showPlaybackFrame(jpeg, isStillNeeded) {
  const image = await createImageBitmap(jpeg);
  if (!isStillNeeded()) return;
  drawImageData(playbackCanvas, image);
  playbackCanvas.hidden = false;
}

const showScrubbedFrame = coalesceCalls(async () => {
  try {
    const response = await sendRequest(getFrameUrl(scrubber.valueAsNumber, SCRUB_SIDE_PX));
    await showPlaybackFrame(await response.blob(), () => isScrubbing);
  } catch (error) {
    showError(error);
  }
});

function stopPlayback() {
  playbackController?.abort();
  playbackController = null;
  playbackCanvas.hidden = !isScrubbing || playbackCanvas.hidden;
  progressBar.hidden = true;
  getElement("play").textContent = "Preview shot";
}

/** Split a file of JPEGs, each after its length as a big-endian uint32. @param {ArrayBuffer} buffer */
function splitFrames(buffer) {
  const frames = [];
  for (let offset = 0; offset < buffer.byteLength; ) {
    const length = new DataView(buffer).getUint32(offset);
    frames.push(new Blob([new Uint8Array(buffer, offset + 4, length)]));
    offset += 4 + length;
  }
  return frames;
}

/** Colorize the open frame's shot, and play it in a loop. */
async function playShot() {
  const { album } = state;
  if (!album?.video) return;
  await Promise.all([flushAllDocuments(), state.albumUpdate]);
  stopPlayback(); // a second click may have started one during the wait
  playbackController = new AbortController();
  const { signal } = playbackController;
  getElement("play").textContent = "Stop";
  progressBar.hidden = false;
  const url = `api/albums/${album.id}/shot-previews`;
  const result = await runServerTask(url, { index: album.currentIndex }, progressBar, signal);
  if (!result) return;
  const frames = splitFrames(await (await sendRequest(result.fileUrl)).arrayBuffer());
  progressBar.hidden = true;
  const [startTime, frameMs] = [performance.now(), 1000 / album.video.frameRate];
  while (!signal.aborted) {
    const count = Math.floor((performance.now() - startTime) / frameMs);
    await showPlaybackFrame(frames[count % frames.length], () => !signal.aborted);
    await sleep(startTime + (count + 1) * frameMs - performance.now());
  }
}

scrubber.addEventListener("input", () => {
  isScrubbing = true;
  stopPlayback();
  getElement("frame-number").textContent = `Frame ${scrubber.value}`;
  showScrubbedFrame();
});
scrubber.addEventListener("change", () => {
  isScrubbing = false;
  openFrame(scrubber.valueAsNumber);
});
onClick("play", () => {
  if (playbackController) return stopPlayback();
  playShot().catch((error) => {
    stopPlayback();
    showError(error);
  });
});
playbackCanvas.addEventListener("click", stopPlayback);
subscribe(["album"], renderTimeline);
subscribe(["committed"], updateKeyframes);
subscribe(["doc", "committed"], stopPlayback);
