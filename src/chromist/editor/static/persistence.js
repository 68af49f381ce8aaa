// Connects autosaving to the page: documents, the save status and recovery.

import { ConnectionError, getJson, postJson, sendRequest } from "./api.js";
import { Autosave, sendVersion } from "./autosave.js";
import {
  deleteRecoveredBackup,
  hasLegacyBackups,
  listLegacyBackups,
  listLocalBackups,
  listPortsWithBackups,
  updatePortCookie,
} from "./backups.js";
import { getElement, onClick } from "./dom.js";
import { dismissNotice, getErrorMessage, showError, showNotice } from "./notifications.js";
import { downloadJson, downloadProject } from "./project-download.js";
import { commitEdit, commitToDocument, setState, state, subscribe } from "./store.js";

/** @typedef {import("./store.js").EditorDocument} EditorDocument */

const MAX_CACHED_DOCUMENTS = 20;
const HISTORY_ACTION = { "History…": () => getElement("history").click() };

/** By fingerprint, the least recently opened first. @type {Map<string, EditorDocument>} */
const documents = new Map();

/** Resolve when the server has the edits of every photo. */
export async function flushAllDocuments() {
  commitEdit();
  await Promise.all([...documents.values()].map(({ autosave }) => autosave.flush()));
}

/** Send the backups that other tabs, or earlier loads of this one, left in the browser. */
export async function recoverBackups(backups = listLocalBackups()) {
  const ownWriters = [...documents.values()].map(({ autosave }) => autosave.writer);
  for (const backup of backups.filter(({ request }) => !ownWriters.includes(request.writer))) {
    try {
      const request = { ...backup.request, isRecovered: true };
      const { outcome } = await sendVersion(backup.fingerprint, request);
      deleteRecoveredBackup(backup);
      if (outcome !== "archived") continue;
      const message = `This browser held unsaved edits to ${request.photoName} that conflict with later ones.`;
      showNotice("recovery", `${message} They are in that photo's history.`, HISTORY_ACTION);
    } catch (error) {
      if (error instanceof ConnectionError) return;
      const reason = getErrorMessage(error);
      showNotice("recovery", `Unsaved edits remain in this browser: ${reason}`);
    }
  }
}

export function reportBackupsOnOtherPorts() {
  for (const port of listPortsWithBackups()) {
    showNotice(
      `port-${port}`,
      `This browser holds unsaved edits from an editor on port ${port}. ` +
        `To recover them, run: chromist edit --port ${port}`,
    );
  }
}

/** Open a photo of an album on the server, and return its document with the latest project.
 * @param {string} albumId @param {number} index */
export async function loadDocument(albumId, index) {
  await flushAllDocuments().catch(() => {}); // a document keeps its unsaved edits, and retries
  const url = `api/albums/${albumId}/photos/${index}/open`;
  /** @type {Photo} */
  let photo = await postJson(url, { needsLegacyId: hasLegacyBackups() });
  const legacyBackups = listLegacyBackups(photo);
  if (legacyBackups.length) {
    await recoverBackups(legacyBackups);
    const { project, revision } = await postJson(url);
    photo = { ...photo, project, revision };
  }
  const doc = documents.get(photo.fingerprint) ?? createDocument(photo);
  doc.photo = photo;
  documents.delete(photo.fingerprint);
  documents.set(photo.fingerprint, doc);
  if (!doc.autosave.hasUnsavedEdits && doc.autosave.revision !== photo.revision) {
    // The response is stale if this tab saved an edit while it was in flight.
    await loadLatestVersion(doc);
  }
  for (const [fingerprint, { autosave }] of [...documents].slice(0, -MAX_CACHED_DOCUMENTS)) {
    if (!autosave.hasUnsavedEdits) documents.delete(fingerprint);
  }
  return doc;
}

/** @param {Photo} photo @returns {EditorDocument} */
function createDocument(photo) {
  const autosave = new Autosave(photo, (response) => {
    renderSaveStatus();
    if (response)
      setState({ lastSave: { url: documents.get(photo.fingerprint)?.photo.url ?? "" } });
    if (response?.outcome !== "conflict") return;
    const message = `${photo.name} was also edited elsewhere. That version is in its history.`;
    showNotice("conflict", message, HISTORY_ACTION);
  });
  return { photo, project: photo.project, selected: null, undoStack: [], redoStack: [], autosave };
}

/** Load the server's current project as an undoable edit. @param {EditorDocument} doc */
async function loadLatestVersion(doc) {
  const { sequence } = doc.autosave;
  const url = `api/projects/${doc.photo.fingerprint}/versions/latest`;
  const { project, revision } = await getJson(url);
  if (sequence !== doc.autosave.sequence) return;
  doc.autosave.adoptRevision(revision);
  commitToDocument(doc, project, null);
}

/** @param {Autosave} autosave */
function describeSaveState({ state: saveState, sequence, isBackedUp }) {
  if (saveState === "saved") return sequence ? "Autosaved" : "";
  if (saveState === "superseded") return "Changed elsewhere";
  if (saveState === "failed") return isBackedUp ? "Kept in this browser only" : "Not saved";
  return "Saving…";
}

function renderSaveStatus() {
  const { doc } = state;
  if (!doc) return;
  getElement("save-status").textContent = describeSaveState(doc.autosave);
  getElement("save-status").dataset.state = doc.autosave.state;

  const failed = [...documents.values()].find(({ autosave }) => autosave.state === "failed");
  if (failed) {
    const { error, isBackedUp } = failed.autosave;
    const advice = isBackedUp ? "are kept in this browser" : "are lost if you close this tab";
    const message = `${getErrorMessage(error)} Your edits to ${failed.photo.name} ${advice}.`;
    showNotice("connection", message, { "Save project": () => downloadProject(failed) });
  } else if (doc.autosave.sequence && !doc.autosave.hasUnsavedEdits) dismissNotice("connection");

  if (doc.autosave.state !== "superseded") return dismissNotice("superseded");
  showNotice("superseded", "This photo was changed elsewhere. Both versions are in its history.", {
    "Load the latest": () => loadLatestVersion(doc).catch(showError),
    "Keep this one": () => doc.autosave.recordEdit(doc.project),
  });
}

/** Download the project of the open video, or else of the open photo. */
export async function saveProject() {
  const { album } = state;
  if (!album?.video) return downloadProject();
  try {
    await Promise.all([flushAllDocuments(), state.albumUpdate]);
    const response = await sendRequest(`api/albums/${album.id}/video-project`);
    downloadJson(await response.text(), album.names[0]);
  } catch (error) {
    showError(error);
  }
}

subscribe(["doc"], renderSaveStatus);
onClick("save", saveProject);
addEventListener("pagehide", updatePortCookie);
addEventListener("beforeunload", (event) => {
  commitEdit();
  const autosaves = [...documents.values()].map(({ autosave }) => autosave);
  if (autosaves.some(({ hasUnsavedEdits, isBackedUp }) => hasUnsavedEdits && !isBackedUp)) {
    event.preventDefault();
  }
});
