// Pure functions on projects. A project and its parts are never modified in place.

import { formatHex } from "./dom.js";

/** @type {Project} */
export const EMPTY_PROJECT = {
  hints: [],
  regions: [],
  protected: [],
  references: [],
  pinned: [],
  dense: [],
  engine: "kernel",
};

/** Deep equality of JSON values, in which an undefined property equals a missing one.
 * @param {any} first @param {any} second @returns {boolean} */
export function isEqual(first, second) {
  if (first === second) return true;
  if (!first || !second || typeof first !== "object" || typeof second !== "object") return false;
  return Object.keys({ ...first, ...second }).every((key) => isEqual(first[key], second[key]));
}

/** The hint, stroke or region at `ref`. A protected area has only a mask.
 * @param {Project} project @param {ItemRef | null} ref */
export const getGuide = (project, ref) =>
  ref && ref.list !== "protected" ? project[ref.list][ref.index] : undefined;

/** @param {Project} project @param {ItemRef | null} ref */
export const getAnnotation = (project, ref) =>
  ref?.list === "hints" ? project.hints[ref.index] : undefined;

/** @param {Project} project @param {ItemRef | null} ref */
export const getRegion = (project, ref) =>
  ref?.list === "regions" ? project.regions[ref.index] : undefined;

/** @param {Project} project @param {ItemRef | null} ref @returns {Mask | undefined} */
export const getMask = (project, ref) =>
  ref?.list === "protected" ? project.protected[ref.index] : getRegion(project, ref)?.mask;

/** @param {Project} project @param {ItemRef} ref @param {Partial<Hint & Stroke & Region>} changes
 * @returns {Project} */
export function updateGuide(project, { list, index }, changes) {
  if (list === "protected") return project;
  const guides = /** @type {object[]} */ (project[list]);
  return { ...project, [list]: guides.with(index, { ...guides[index], ...changes }) };
}

/** @param {Project} project @param {ItemRef} ref @returns {Project} */
export const removeItem = (project, { list, index }) => ({
  ...project,
  [list]: project[list].toSpliced(index, 1),
});

/** @param {Project} project @param {ItemRef} ref @param {Mask} mask
 * @param {SelectionRecord} selection */
export const replaceMask = (project, ref, mask, selection) =>
  ref.list === "protected"
    ? { ...project, protected: project.protected.with(ref.index, mask) }
    : updateGuide(project, ref, { mask, selection });

/** List all items in compositing order, the topmost first.
 * @param {Project} project @returns {ItemRef[]} */
export function listItems(project) {
  /** @param {ItemRef["list"]} list */
  const listRefs = (list) => project[list].map((_, index) => ({ list, index })).reverse();
  const regions = listRefs("regions");
  return [
    ...listRefs("protected"),
    ...regions.filter(({ index }) => project.regions[index].overlay),
    ...listRefs("hints"),
    ...regions.filter(({ index }) => !project.regions[index].overlay),
  ];
}

/** @param {Project} project @param {ItemRef} ref */
export function getItemName(project, ref) {
  const noun = { regions: "Region", hints: "Hint", protected: "Protected area" }[ref.list];
  return getGuide(project, ref)?.name || `${noun} ${ref.index + 1}`;
}

/** @param {Project} project */
export function createObjectName(project) {
  const numbers = project.regions.map(({ name }) =>
    Number(name?.match(/^Object (\d+)$/)?.[1] ?? 0),
  );
  return `Object ${Math.max(project.regions.length, ...numbers) + 1}`;
}

/** @param {Annotation | Region} guide @returns {ColorChoice} */
export function getColorChoice(guide) {
  const value = "color" in guide ? guide.color : guide.swatch;
  if (typeof value === "string") return { color: value, colorName: guide.color_name };
  return { color: formatHex(value.mean), swatch: value };
}

/** @param {Project} project @param {ItemRef} ref @param {ColorChoice} choice @returns {Project} */
export function setGuideColor(project, ref, { color, swatch, colorName }) {
  const changes = ref.list === "regions" ? { swatch: swatch ?? color } : { color };
  const updated = updateGuide(project, ref, { ...changes, color_name: colorName });
  return colorName ? setNamedColor(updated, colorName, color) : updated;
}

/** Define the colour `name`, and recolour every guide that uses it. As in
 * `Guides.apply_named_colors`, a swatch whose mean is already that colour is kept.
 * @param {Project} project @param {string} name @param {string} color @returns {Project} */
export const setNamedColor = (project, name, color) => ({
  ...project,
  named_colors: { ...project.named_colors, [name]: color },
  hints: project.hints.map((hint) => (hint.color_name === name ? { ...hint, color } : hint)),
  regions: project.regions.map((region) =>
    region.color_name === name && getColorChoice(region).color !== color
      ? { ...region, swatch: color }
      : region,
  ),
});

/** @param {string} engine */
export const hasVariants = (engine) => ["semantic", "kernel"].includes(engine);

/** Why `engine` cannot solve `project`, or "" if it can.
 * @param {Project} project @param {string} engine */
export function findEngineConflict(project, engine) {
  if (project.references.length && ["kernel", "hcot"].includes(engine)) {
    return "cannot match a reference";
  }
  const hasHints = project.hints.length > 0 || project.dense.length > 0;
  return hasHints && ["pca", "welsh"].includes(engine) ? "takes no hints" : "";
}

/** Switch to the engine that takes all guides, if the project's own does not.
 * @param {Project} project @returns {Project} */
export const withCompatibleEngine = (project) =>
  findEngineConflict(project, project.engine) ? { ...project, engine: "semantic" } : project;

/** Whether the user has changed anything but the engine. @param {Project} project */
export const hasEdits = (project) =>
  Object.keys(EMPTY_PROJECT).some((key) => {
    const value = project[/** @type {keyof Project} */ (key)];
    return Array.isArray(value) && value.length > 0;
  }) ||
  Boolean(project.variant || project.temperature || project.invert || project.keep_colors) ||
  (project.strength ?? 1) !== 1;

/** Append the guides of `addition` that `project` lacks. The settings of `project` are kept.
 * @param {Project} project @param {Project} addition @returns {Project} */
export function mergeProjects(project, addition) {
  /** @template T @param {T[]} items @param {T[]} newItems */
  const appendMissing = (items, newItems) => {
    const existing = new Set(items.map((item) => JSON.stringify(item)));
    return [...items, ...newItems.filter((item) => !existing.has(JSON.stringify(item)))];
  };
  const merged = {
    ...project,
    hints: appendMissing(project.hints, addition.hints),
    regions: appendMissing(project.regions, addition.regions),
    protected: appendMissing(project.protected, addition.protected),
    references: appendMissing(project.references, addition.references),
    pinned: appendMissing(project.pinned, addition.pinned),
    dense: appendMissing(project.dense, addition.dense),
  };
  return withCompatibleEngine(
    applyNamedColors(merged, { ...addition.named_colors, ...project.named_colors }),
  );
}

/** @param {Project} project @param {Record<string, string>} colors */
export const applyNamedColors = (project, colors) =>
  Object.entries(colors).reduce((result, entry) => setNamedColor(result, ...entry), project);
