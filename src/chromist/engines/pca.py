"""The PCA engine: each region takes the colour line of its swatch, and the rest stays gray."""

from collections.abc import Sequence

import numpy as np

from chromist.color.conversion import gray_to_lightness
from chromist.engines.base import Capabilities, Engine, ImageEncoder, Observations, WorkingImage
from chromist.engines.config import EngineConfig
from chromist.engines.region_clustering import cluster_reference_regions
from chromist.geometry import Box, Shape
from chromist.guides.references import Reference
from chromist.guides.regions import Region
from chromist.rendering.chroma_field import AffineChromaField

_MASK_SIDE_PX = 768


class PcaEngine(Engine):
    """Colours regions at full resolution by the paper's equation 9 or 10, over a neutral field."""

    name = "pca"
    capabilities = Capabilities(accepts_references=True, requires_guides=True, region_mode="norm")

    def __init__(self, config: EngineConfig) -> None:
        self._config = config.pca

    def get_working_shape(self, box: Box) -> Shape:
        """One pixel, since the neutral field does not depend on the image."""
        return 1, 1

    def encode_image(self, image: WorkingImage) -> "NeutralEmbedding":
        """Return the embedding whose field is neutral."""
        return NeutralEmbedding(image.box)

    def find_regions(self, encoder: ImageEncoder, references: Sequence[Reference]) -> list[Region]:
        """Cluster `references` into swatches, each with the part of the image that matches it.

        The paper has the user mark the regions; here the semantic engine matches them.
        """
        box = encoder.image.box
        shape = box.fit_shape(_MASK_SIDE_PX)
        field = encoder.encode_with("semantic").solve_field(Observations.without_hints(references))
        lightness = gray_to_lightness(encoder.image.read_gray(box, shape))
        lab = np.dstack([lightness, *field.evaluate_grid(lightness, *box.get_cell_centers(shape))])
        return cluster_reference_regions(lab, box, references, self._config)


class NeutralEmbedding:
    """Solves to a chroma of zero over `box`."""

    def __init__(self, box: Box) -> None:
        self._field = AffineChromaField.create_neutral(box)

    def solve_field(self, observations: Observations) -> AffineChromaField:
        """Return the neutral field."""
        return self._field
