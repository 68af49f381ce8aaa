// Polls the server for model loading, and for changes that other tabs made to the open project.

import { postJson } from "./api.js";
import { listLocalBackups } from "./backups.js";
import { getElement, onClick, queryElement } from "./dom.js";
import { dismissNotice, setBusy, showError, showNotice } from "./notifications.js";
import { recoverBackups } from "./persistence.js";
import { coalesceCalls } from "./scheduling.js";
import { commitEdit, setState, state, subscribe } from "./store.js";

/** @typedef {import("./store.js").EditorDocument} EditorDocument */

const LOADING_POLL_MS = 300;
const IDLE_POLL_MS = 1500;
const progressBar = queryElement("#loading-progress", HTMLProgressElement);

let timer = 0;
let reportedDownloadState = "";
/** The backups seen at the previous poll. @type {string[]} */
let previousBackupTexts = [];
/** The photo for which inversion was last offered. @type {EditorDocument | undefined} */
let offeredDocument;

/** @param {"POST" | "DELETE"} method */
async function controlDownload(method) {
  await fetch("api/download", { method }).catch(showError);
  reportedDownloadState = "";
  pollStatus();
}

/** @param {PhotoStatus} status */
function renderStatus({ isLoading, needsDownload, download }) {
  const isDownloading = download.state === "running";
  const [doneMb, totalMb] = [download.doneBytes, download.totalBytes].map((n) =>
    Math.round(n / 1e6),
  );
  getElement("loading").hidden = !isDownloading && !isLoading;
  getElement("loading-cancel").hidden = progressBar.hidden = !isDownloading;
  getElement("loading-text").textContent = isDownloading
    ? `Downloading the models: ${doneMb} of ${totalMb} MB`
    : "Analysing the photo…";
  progressBar.value = download.doneBytes / (download.totalBytes || 1);
  setBusy("loading", isLoading);

  const downloadState = needsDownload && !isDownloading ? download.state : "";
  if (downloadState === reportedDownloadState) return;
  reportedDownloadState = downloadState;
  if (!downloadState) return dismissNotice("download");
  const reason = download.error ?? "The download was cancelled";
  showNotice("download", `${reason}. The preview uses the Quick engine.`, {
    "Download again": () => controlDownload("POST"),
    ...(!state.project.references.length && {
      "Keep Quick": () => commitEdit({ ...state.project, engine: "kernel" }),
    }),
  });
}

/** Offer once to invert `doc`, a likely negative. @param {EditorDocument} doc */
function offerInversion(doc) {
  if (doc === offeredDocument || state.album?.video) return;
  offeredDocument = doc;
  if (state.project.invert) return;
  showNotice("negative", `${doc.photo.name} looks like a negative.`, {
    "Invert it": () => commitEdit({ ...state.project, invert: true }),
  });
}

/** A connected tab deletes its backup at once, so one that outlives a poll is abandoned. */
async function recoverAbandonedBackups() {
  const backups = listLocalBackups();
  const abandoned = backups.filter(({ text }) => previousBackupTexts.includes(text));
  previousBackupTexts = backups.map(({ text }) => text);
  await recoverBackups(abandoned);
}

const pollStatus = coalesceCalls(async () => {
  clearTimeout(timer);
  const { doc } = state;
  if (!doc) return;
  let delayMs = IDLE_POLL_MS;
  try {
    const { autosave } = doc;
    const { sequence, hasUnsavedEdits } = autosave;
    const { engine, references } = state.committed;
    /** @type {PhotoStatus} */
    const status = await postJson(`${doc.photo.url}/status`, { engine, references });
    if (!hasUnsavedEdits && sequence === autosave.sequence)
      autosave.observeRevision(status.revision);
    if (doc !== state.doc) return;
    setState({ generation: status.generation });
    renderStatus(status);
    if (status.isLikelyNegative) offerInversion(doc);
    if (status.isLoading || status.download.state === "running") delayMs = LOADING_POLL_MS;
    else await recoverAbandonedBackups();
  } catch {
    setBusy("loading", false); // the preview and the autosave report a lost connection
  }
  timer = setTimeout(pollStatus, delayMs);
});

let polledConfiguration = "";
subscribe(["doc", "committed"], () => {
  const { doc, committed } = state;
  if (doc !== offeredDocument || committed.invert) dismissNotice("negative");
  const configuration = JSON.stringify([doc?.photo.url, committed.engine, committed.references]);
  if (configuration === polledConfiguration) return;
  polledConfiguration = configuration;
  setBusy("loading", true);
  pollStatus();
});
onClick("loading-cancel", () => controlDownload("DELETE"));
