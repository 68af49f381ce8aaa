// The project format of docs/hints.md, and the server's responses.

type Point = [x: number, y: number];
type Box = [left: number, top: number, right: number, bottom: number];
type Rings = Point[][];
type Lasso = { lasso: Rings };
/** A polygon, or the asset name of a raster mask. */
type Mask = Lasso | string;
type Swatch = { mean: number[] };
type Level = "part" | "object" | "whole";
/** The arguments of `Session.select`. `box` is the visible part of a zoomed photo. */
type SelectionPrompt = {
  point: Point;
  include?: Point[];
  exclude?: Point[];
  level: Level;
  box?: Box;
};

/** The clicks that made a mask. `prompt` reproduces the mask, if it was not edited since. */
type SelectionRecord = { clicks: Point[]; prompt?: SelectionPrompt };

type GuideOptions = {
  name?: string;
  hidden?: boolean;
  strength?: number;
  lightness?: number;
  color_name?: string;
};
type AnnotationOptions = GuideOptions & { color: string; radius?: number; within?: Mask };
type Hint = AnnotationOptions & { x: number; y: number };
type Stroke = AnnotationOptions & { points: Point[]; width: number };
type Annotation = Hint | Stroke;
type Region = GuideOptions & {
  mask: Mask;
  swatch: Swatch | string;
  overlay?: boolean;
  selection?: SelectionRecord;
};

type Project = {
  hints: Annotation[];
  regions: Region[];
  protected: Mask[];
  references: string[];
  pinned: string[];
  dense: object[];
  engine: string;
  named_colors?: Record<string, string>;
  strength?: number;
  keep_colors?: boolean;
  variant?: number;
  temperature?: number;
  invert?: boolean;
};

/** The position in a project of one row of the object list. */
type ItemRef = { list: "regions" | "hints" | "protected"; index: number };
type ColorChoice = { color: string; swatch?: Swatch; colorName?: string };
type PendingObject = { choice: ColorChoice; isRecolored: boolean };
type SwatchSample = { swatch: Swatch; color: string };
type ImportResult = { name: string; project: Project; isForOtherPhoto: boolean };

type Photo = {
  /** The prefix of the photo's endpoints. */
  url: string;
  index: number;
  /** The pixel fingerprint, which identifies the photo's project. */
  fingerprint: string;
  /** The file hash under which version 0.4 kept this photo's autosave and backup. */
  legacyId: string | null;
  name: string;
  size: Point;
  generation: number;
  isGeoreferenced: boolean;
  warnings: string[];
  revision: string;
  project: Project;
  pendingImport: ImportResult | null;
};
type Album = {
  id: string;
  names: string[];
  currentIndex: number;
  colors: Record<string, string>;
  /** The name of the photo to which the others are matched. */
  matchedName: string | null;
  /** If present, the album's photos are the frames of this video. */
  video?: { frameRate: number; shots: Shot[]; keyframes: number[] };
};
type Shot = { start: number; stop: number; suggestedIndex: number; isColor: boolean };
type ServerState = {
  albumId: string | null;
  latest: { id: string; title: string } | null;
  palette: (SwatchSample & { name: string })[];
};
type DownloadStatus = {
  state: "idle" | "running" | "cancelled" | "failed";
  doneBytes: number;
  totalBytes: number;
  error: string | null;
};
type PhotoStatus = {
  revision: string;
  generation: number;
  isLoading: boolean;
  isLikelyNegative: boolean;
  needsDownload: boolean;
  download: DownloadStatus;
};
type SaveRequest = {
  photoName: string;
  project: Project;
  baseRevision: string;
  writer: string;
  sequence: number;
};
type SaveResponse = {
  revision: string;
  outcome: "saved" | "conflict" | "archived" | "duplicate";
};
type Version = { id: number; time: number; label: string; objectCount: number; revision: string };

type Tool = "object" | "brush" | "lasso" | "hint" | "move";
type MaskMode = "new" | "add" | "subtract";
/** `tolerancePx` is the pointer's hit radius, in CSS pixels. */
type ToolInput = { point: Point; tolerancePx: number; mode: MaskMode };
/** One drag. `end` commits it and `cancel` reverts it. */
type Gesture = { move(point: Point): void; end(): void; cancel(): void };
