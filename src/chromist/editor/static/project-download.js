// Downloads a project as one file, which works even after the server has stopped.

import { getAssetUrl, sendRequest } from "./api.js";
import { startDownload } from "./dom.js";
import { showError } from "./notifications.js";
import { state, subscribe } from "./store.js";

/** @typedef {import("./store.js").EditorDocument} EditorDocument */

const MAX_PROJECT_BYTES = 2 ** 25;
const ASSET_NAME_PATTERN = /"([0-9a-f]{32}\.png)"/g;

/** Data URLs by asset name, so that a project can be saved without the server.
 * @type {Map<string, string>} */
const assetDataUrls = new Map();

/** @param {EditorDocument} doc */
async function cacheAssets({ photo, project }) {
  for (const [, name] of JSON.stringify(project).matchAll(ASSET_NAME_PATTERN)) {
    if (assetDataUrls.has(name)) continue;
    const reader = new FileReader();
    reader.readAsDataURL(await (await sendRequest(getAssetUrl(photo, name))).blob());
    await new Promise((resolve) => reader.addEventListener("load", resolve));
    assetDataUrls.set(name, String(reader.result));
  }
}

/** @param {string} text @param {string} sourceName The file that the download is named after. */
export function downloadJson(text, sourceName) {
  const url = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  startDownload(url, `${sourceName.replace(/\.[^.]*$/, "")}.json`);
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

/** Download a photo's project as one JSON file with its images embedded. */
export async function downloadProject(doc = state.doc) {
  if (!doc) return;
  try {
    const { photo, project } = doc;
    await cacheAssets(doc);
    const text = JSON.stringify(project).replaceAll(ASSET_NAME_PATTERN, (quotedName, name) =>
      assetDataUrls.has(name) ? JSON.stringify(assetDataUrls.get(name)) : quotedName,
    );
    if (text.length > MAX_PROJECT_BYTES) {
      throw new Error("The project would exceed 32 MiB. Remove a reference.");
    }
    downloadJson(text, photo.name);
  } catch (error) {
    showError(error);
  }
}

subscribe(["doc"], () => assetDataUrls.clear());
subscribe(["committed"], () => state.doc && cacheAssets(state.doc).catch(() => {}));
