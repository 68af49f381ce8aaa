"""Writes the shipped archive of SAM's graphs: `python -m chromist.training.segmentation.export`."""

from chromist.models import hub
from chromist.models.archive import ModelArchive
from chromist.segmentation.sam import ARCHIVE_PATH
from chromist.training.segmentation.decoder import build_decoder, build_position_encoder
from chromist.training.segmentation.encoder import build_encoder
from chromist.training.segmentation.graph_builder import GraphBuilder


def build_archive() -> ModelArchive:
    """Build the graphs for the tensor shapes in the hub's weights file."""
    weight_shapes = {name: value.shape for name, value in hub.load_weights(hub.SAM2).items()}
    graphs, entries = {}, {}
    for name, build_graph, options in (
        ("encode_image", build_encoder, {"heavy": True, "arena": False}),
        ("encode_positions", build_position_encoder, {"heavy": False, "arena": False}),
        ("decode_masks", build_decoder, {"heavy": True}),
    ):
        builder = GraphBuilder(weight_shapes)
        graphs[name] = build_graph(builder)
        entries[name] = {**options, "sam2": builder.weight_names}
    return ModelArchive({"engine": "segmentation", "graphs": entries}, {}, graphs)


if __name__ == "__main__":
    build_archive().write_file(ARCHIVE_PATH)
