"""All tuned constants of the solve path, in one frozen configuration."""

from dataclasses import dataclass, field

from chromist.engines.config import EngineConfig
from chromist.segmentation.config import SegmentationConfig


@dataclass(frozen=True)
class MattingConfig:
    """Mattes of local hints; see `solver.local_matting`. Each `use_` flag switches one stage."""

    use_negative_ring: bool = True
    use_connectivity: bool = True
    use_short_stroke_radius: bool = True
    context_radii: float = 1.4  # margin of the crop round a hint, in radii
    # Working resolution of the crop round a click, for a small and for a large radius.
    crop_side_range_px: tuple[int, int] = (96, 128)
    mask_context: float = 0.15  # margin round a `within` mask, as a fraction of its longer side
    points_per_radius: int = 3  # sampling of a long stroke
    points_per_crop: int = 16
    # Fractions of the radius's circle that the object covers. Above the range it is unbounded.
    boundary_coverage_range: tuple[float, float] = (0.6, 0.9)
    # Where the falloff starts, in radii, for an enclosed and for an unbounded object.
    falloff_start_range: tuple[float, float] = (0.8, 0.1)
    negative_ring_radii: float = 1.2
    negative_ring_gain: float = 0.35  # for one point; the ring also weakens the object's far side
    max_enclosed_coverage: float = 0.15  # of the circle, for an object under a short stroke
    short_stroke_radii: tuple[float, ...] = (2, 4, 7)  # radii tried, in sizes of the stroke
    short_stroke_margin: float = 1.6  # factor on the radius found
    half_geodesic_cost: float = 1.5  # when recolouring: cost at which proximity is 1/2
    proximity_affinity: float = 0.2  # when recolouring: affinity that proximity alone gives
    # When recolouring: ab / (L* + 16) distances at which colour similarity is 1 and 0.
    chromaticity_range: tuple[float, float] = (0.09, 0.2)


@dataclass(frozen=True)
class DenseConfig:
    """Dense hints; see `solver.dense`. Each `use_` flag switches one level."""

    use_tiles: bool = True
    use_residual_pyramid: bool = True
    overview_hint_count: int = 256
    max_coverage: float = 0.95  # tiles are skipped if samples cover more of the image
    # The tiles' total area is interpolated between these hint counts. It starts at 200 pixels for
    # each hint, about as in training, and then grows more slowly, at little loss of PSNR.
    tiled_hint_counts: tuple[float, ...] = (0, 3000, 9600)
    tiled_areas_px: tuple[float, ...] = (0, 600_000, 1.1 * 1024**2)
    max_upsampled_area_px: int = 512**2
    hint_spacing_px: int = 8  # in tiles
    hint_range_px: float = 24  # tiles replace the overview within about this distance of a hint
    lightness_regularization: float = 16.0  # L* squared
    prior_sample_count: float = 0.1  # shrinks residuals in cells with few samples


@dataclass(frozen=True)
class SuggestionConfig:
    """Suggested points and colours; see `solver.suggestions`."""

    candidate_count: int = 1600
    dense_spacing_px: int = 8  # subsampling of dense hints in the working image
    min_color_distance_ab: float = 13.0


@dataclass(frozen=True)
class HandoverConfig:
    """From object layers to regression; see `solver.handover`. Each range is a linear ramp.

    Evidence is the number of measured colours, less half the number of chosen ones.
    """

    lightness_tolerance: float = 1.5  # L* by which a measured colour may differ from its pixel
    regression_range: tuple[float, float] = (2, 8)  # evidence: measured hints enter the regression
    overlay_fade_range: tuple[float, float] = (5, 10)  # evidence: their layers fade out
    outlier_range_ab: tuple[float, float] = (20, 26)  # leave-one-out error that keeps a layer
    outlier_evidence_range: tuple[float, float] = (10, 15)  # evidence: that error is trusted
    outlier_opacity: float = 0.7  # of that layer, over the regression
    regression_only_range: tuple[float, float] = (28, 44)  # evidence: all layers fade out
    chosen_count_range: tuple[float, float] = (96, 128)  # colours: likewise, measured or not


@dataclass(frozen=True)
class SolverConfig:
    """Pass a modified copy to `Session` to tune a constant or to ablate a stage."""

    engine: EngineConfig = field(default_factory=EngineConfig)
    matting: MattingConfig = MattingConfig()
    segmentation: SegmentationConfig = field(default_factory=SegmentationConfig)
    handover: HandoverConfig = HandoverConfig()
    dense: DenseConfig = DenseConfig()
    suggestions: SuggestionConfig = SuggestionConfig()
