"""The image encoder of SAM 2.1 tiny: the Hiera backbone and its feature pyramid (Ravi et al. 2024).

Blocks 0 to 3 attend only within 32x32-pixel tiles, so a Scan node runs them on one row of tiles
at a time. ONNX Runtime's MultiHeadAttention computes the global attention of later blocks in
blocks. Neither a full-resolution activation nor a full attention matrix is ever in memory.
"""

import numpy as np
from onnx import helper

from chromist.training.segmentation.graph_builder import GraphBuilder, describe_tensor

_BACKBONE = "vision_encoder.backbone"
_HEAD_DIM = 96
_EPSILON = 1e-6
_RGB_MEAN, _RGB_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Window side in tokens, by block index. Zero is global attention.
_WINDOW_SIZES = {4: 14, 5: 0, 6: 14, 7: 0, 8: 14, 9: 0, 10: 14, 11: 7}


def build_encoder(graph: GraphBuilder) -> bytes:
    """Build the graph from `image` (S, S, 3), sRGB in 0..1, with S a multiple of 32.

    With G = S / 16, its outputs are the decoder's inputs: tokens (G, G, 256), and skip features
    at stride 8, (G * G, 4, 64), and at stride 4, (G * G, 4, 4, 32), in quadtree order.
    """
    tiles, tile_count = _embed_patches(graph)
    tokens, skip_8, skip_4 = _scan_tile_rows(graph, tiles)
    grid_size = graph.add_node("Mul", tile_count, [2])
    x = graph.reshape(tokens, grid_size, grid_size, 384)
    for index in range(4, 10):
        x = _apply_grid_block(graph, x, index, grid_size)
    coarse = _apply_grid_block(graph, _apply_grid_block(graph, x, 10, grid_size), 11, tile_count)
    coarse = graph.add_node("Resize", _apply_neck(graph, coarse, 0), "", np.array([2.0, 2.0, 1.0]))
    tokens = graph.add_node("Add", _apply_neck(graph, x, 1), coarse)
    offset = graph.add_node("Add", "no_memory_embedding", "prompt_encoder.no_mask_embed.weight")
    outputs = [
        graph.add_node("Add", tokens, offset),
        graph.reshape(skip_8, -1, 4, 64),
        graph.reshape(skip_4, -1, 4, 4, 32),
    ]
    return graph.serialize_model({"image": ("side", "side", 3)}, outputs)


def _embed_patches(graph: GraphBuilder) -> tuple[str, str]:
    """Return tokens (N, N, 8, 8, 96), grouped by tile, and the tile count N along each side."""
    image = graph.add_node("Sub", "image", np.array(_RGB_MEAN))
    image = graph.transpose(graph.add_node("Div", image, np.array(_RGB_STD)), 2, 0, 1)
    projection = (f"{_BACKBONE}.patch_embed.projection.{part}" for part in ("weight", "bias"))
    batch = graph.add_node("Unsqueeze", image, [0])
    x = graph.add_node("Conv", batch, *projection, strides=[4, 4], pads=[3] * 4)
    # Bicubic interpolation is separable: two products are 20 times as fast as a 96-channel Resize.
    basis_shape = graph.add_node("Concat", graph.get_size(x, 2), [7], axis=0)
    basis = graph.add_node("Resize", np.eye(7), "", "", basis_shape, mode="cubic")
    background = graph.add_node("MatMul", basis, f"{_BACKBONE}.pos_embed")
    background = graph.add_node("MatMul", background, graph.transpose(basis, 1, 0))
    tile_count = graph.add_node("Div", graph.get_size(x, 2), [8])
    x = graph.reshape(graph.add_node("Add", x, background), 96, -1)
    x = graph.reshape(graph.transpose(x, 1, 0), tile_count, 8, tile_count, 8, 96)
    window = graph.transpose(f"{_BACKBONE}.pos_embed_window", 0, 2, 3, 1)
    return graph.add_node("Add", graph.transpose(x, 0, 2, 1, 3, 4), window), tile_count


def _scan_tile_rows(graph: GraphBuilder, tiles: str) -> list[str]:
    """Run blocks 0 to 3. Return the stride-16 tokens and both skip features, in raster order."""
    outer_nodes, graph.nodes = graph.nodes, []
    stride_4 = _apply_tile_block(graph, "tile_row", 0, 8)
    stride_8 = _apply_tile_block(graph, _apply_tile_block(graph, stride_4, 1, 8), 2, 4)
    stride_16 = _apply_tile_block(graph, stride_8, 3, 4)
    skip_8 = graph.reshape(_project_skip(graph, stride_8, 1), -1, 2, 2, 2, 2, 64)
    skip_4 = graph.reshape(_project_skip(graph, stride_4, 0), -1, 2, 2, 2, 2, 2, 2, 32)
    row_outputs = [
        graph.transpose(stride_16, 1, 0, 2, 3),
        graph.transpose(skip_8, 1, 0, 3, 2, 4, 5),
        graph.transpose(skip_4, 1, 0, 4, 2, 5, 3, 6, 7),
    ]
    body = helper.make_graph(
        graph.nodes,
        "tile_row",
        [describe_tensor("tile_row", ("tiles", 8, 8, 96))],
        [describe_tensor(name) for name in row_outputs],
    )
    outputs = [graph.make_name() for _ in row_outputs]
    scan = helper.make_node("Scan", [tiles], outputs, body=body, num_scan_inputs=1)
    graph.nodes = [*outer_nodes, scan]
    return outputs


def _apply_tile_block(graph: GraphBuilder, x: str, index: int, window_size: int) -> str:
    """Apply a block to tokens (B, window_size, window_size, C) that are already in windows."""
    block = f"{_BACKBONE}.blocks.{index}"
    normalized = graph.apply_layer_norm(x, f"{block}.layer_norm1", _EPSILON)
    attended = _attend_in_windows(graph, normalized, block, window_size)
    if _is_downsampling(graph, block):
        x = _apply_max_pool(graph, graph.apply_linear(normalized, f"{block}.proj"), window_size)
    return _finish_block(graph, x, attended, block)


def _apply_grid_block(graph: GraphBuilder, x: str, index: int, grid_size: str) -> str:
    """Apply a block to tokens (grid_size, grid_size, C)."""
    block, window_size = f"{_BACKBONE}.blocks.{index}", _WINDOW_SIZES[index]
    output_dim, input_dim = graph.weight_shapes[f"{block}.attn.qkv.weight"]
    output_dim //= 3
    normalized = graph.apply_layer_norm(x, f"{block}.layer_norm1", _EPSILON)
    if not window_size:
        query, key, value = _project_qkv(graph, graph.reshape(normalized, 1, -1, input_dim), block)
        attended = _apply_attention(graph, query, key, value, output_dim)
        attended = graph.reshape(attended, grid_size, grid_size, output_dim)
        return _finish_block(graph, x, attended, block)
    count = graph.add_node(
        "Div", graph.add_node("Add", grid_size, [window_size - 1]), [window_size]
    )
    padding = graph.add_node("Sub", graph.add_node("Mul", count, [window_size]), grid_size)
    pads = graph.add_node("Concat", [0, 0, 0], padding, padding, [0], axis=0)
    windows = graph.add_node("Pad", normalized, pads)
    windows = graph.reshape(windows, count, window_size, count, window_size, input_dim)
    windows = graph.transpose(windows, 0, 2, 1, 3, 4)
    windows = graph.reshape(windows, -1, window_size, window_size, input_dim)
    attended = _attend_in_windows(graph, windows, block, window_size)
    if _is_downsampling(graph, block):
        grid_size, window_size = graph.add_node("Div", grid_size, [2]), window_size // 2
        x = graph.apply_linear(normalized, f"{block}.proj")
        x = graph.reshape(x, grid_size, 2, grid_size, 2, output_dim)
        x = graph.add_node("ReduceMax", x, [1, 3], keepdims=0)
    attended = graph.reshape(attended, count, count, window_size, window_size, output_dim)
    padded_size = graph.add_node("Mul", count, [window_size])
    attended = graph.transpose(attended, 0, 2, 1, 3, 4)
    attended = graph.reshape(attended, padded_size, padded_size, output_dim)
    attended = graph.slice_axis(graph.slice_axis(attended, 0, grid_size, 0), 0, grid_size, 1)
    return _finish_block(graph, x, attended, block)


def _attend_in_windows(graph: GraphBuilder, windows: str, block: str, window_size: int) -> str:
    """Self-attention within each of `windows` (B, window_size, window_size, C)."""
    dim = graph.weight_shapes[f"{block}.attn.proj.weight"][0]
    query, key, value = _project_qkv(graph, windows, block)
    key, value = (graph.reshape(x, -1, window_size**2, dim) for x in (key, value))
    if _is_downsampling(graph, block):
        query, window_size = _apply_max_pool(graph, query, window_size), window_size // 2
    query = graph.reshape(query, -1, window_size**2, dim)
    attended = _apply_attention(graph, query, key, value, dim)
    return graph.reshape(attended, -1, window_size, window_size, dim)


def _project_qkv(graph: GraphBuilder, x: str, block: str) -> list[str]:
    weight, bias = f"{block}.attn.qkv.weight", f"{block}.attn.qkv.bias"
    dim = graph.weight_shapes[bias][0] // 3
    return [
        graph.apply_affine(x, *(graph.slice_axis(w, start, start + dim) for w in (weight, bias)))
        for start in range(0, 3 * dim, dim)
    ]


def _apply_attention(graph: GraphBuilder, query: str, key: str, value: str, dim: int) -> str:
    operator = "com.microsoft.MultiHeadAttention"
    return graph.add_node(operator, query, key, value, num_heads=dim // _HEAD_DIM)


def _finish_block(graph: GraphBuilder, x: str, attended: str, block: str) -> str:
    """Add the projected attention output, and then the MLP's, to the residual stream."""
    x = graph.add_node("Add", x, graph.apply_linear(attended, f"{block}.attn.proj"))
    hidden = graph.apply_layer_norm(x, f"{block}.layer_norm2", _EPSILON)
    hidden = graph.add_node("Gelu", graph.apply_linear(hidden, f"{block}.mlp.proj_in"))
    return graph.add_node("Add", x, graph.apply_linear(hidden, f"{block}.mlp.proj_out"))


def _is_downsampling(graph: GraphBuilder, block: str) -> bool:
    return f"{block}.proj.weight" in graph.weight_shapes


def _apply_max_pool(graph: GraphBuilder, x: str, size: int) -> str:
    """Pool (B, size, size, C) to (B, size / 2, size / 2, C), one axis at a time."""
    rows = graph.add_node("ReduceMax", graph.reshape(x, 0, size // 2, 2, -1), [2], keepdims=0)
    pairs = graph.reshape(rows, 0, size // 2, size // 2, 2, -1)
    return graph.add_node("ReduceMax", pairs, [3], keepdims=0)


def _apply_neck(graph: GraphBuilder, x: str, level: int) -> str:
    layer = f"vision_encoder.neck.convs.{level}"
    return graph.apply_affine(x, graph.reshape(f"{layer}.weight", 256, -1), f"{layer}.bias")


def _project_skip(graph: GraphBuilder, x: str, level: int) -> str:
    """Apply the neck's and the decoder's 1x1 convolutions as one, plus the upscaling bias."""
    neck, skip = f"vision_encoder.neck.convs.{3 - level}", f"mask_decoder.conv_s{level}"
    skip_weight = graph.reshape(f"{skip}.weight", -1, 256)
    weight = graph.add_node("MatMul", skip_weight, graph.reshape(f"{neck}.weight", 256, -1))
    bias = graph.add_node("MatMul", skip_weight, f"{neck}.bias")
    bias = graph.add_node("Sum", bias, f"{skip}.bias", f"mask_decoder.upscale_conv{2 - level}.bias")
    return graph.apply_affine(x, weight, bias)
