"""The prompt encoder and mask decoder of SAM 2.1 (Ravi et al. 2024), for point prompts.

A click has 8 prompt tokens and the image has 4,096. Cross-attention is therefore reassociated so
that every projection matrix multiplies the prompt tokens, which halves the arithmetic.
"""

import math

from chromist.training.segmentation.graph_builder import GraphBuilder

_DECODER = "mask_decoder"
_DIM, _HEAD_COUNT, _MASK_COUNT = 256, 8, 4
_CROSS_HEAD_DIM = 16
_EPSILON, _UPSCALE_EPSILON = 1e-5, 1e-6


def build_position_encoder(graph: GraphBuilder) -> bytes:
    """Build the graph from `xy` (N, 2) in 0..1 to Fourier features (N, 256)."""
    return graph.serialize_model({"xy": ("points", 2)}, [_encode_positions(graph, "xy")])


def build_decoder(graph: GraphBuilder) -> bytes:
    """Build the graph from an encoded image and one prompt to masks.

    Inputs are the encoder's outputs, the tokens' `positions` (G * G, 256), the prompt's `xy`
    (N, 2) in 0..1, and its `labels` (N, 1): 1 to include and 0 to exclude. Outputs are logits
    (4, 4 G, 4 G) and predicted IoU (4,). Mask 0 is for unambiguous prompts.
    """
    prompt = _embed_prompt(graph)
    queries, keys = prompt, graph.reshape("tokens", -1, _DIM)
    for index in range(2):
        queries, keys = _apply_two_way_block(graph, queries, keys, prompt, index)
    layer = f"{_DECODER}.transformer"
    attended = _attend_to_image(
        graph,
        graph.add_node("Add", queries, prompt),
        graph.add_node("Add", keys, "positions"),
        keys,
        f"{layer}.final_attn_token_to_image",
    )
    queries = _add_and_normalize(graph, queries, attended, f"{layer}.layer_norm_final_attn")
    iou = _apply_mlp(graph, graph.slice_axis(queries, 1, 2), f"{_DECODER}.iou_prediction_head")
    outputs = [
        _predict_masks(graph, queries, keys),
        graph.reshape(graph.add_node("Sigmoid", iou), -1),
    ]
    inputs: dict[str, tuple[int | str, ...]] = {
        "tokens": ("grid", "grid", _DIM),
        "skip_8": ("cells", 4, 64),
        "skip_4": ("cells", 4, 4, 32),
        "positions": ("cells", _DIM),
        "xy": ("points", 2),
        "labels": ("points", 1),
    }
    return graph.serialize_model(inputs, outputs)


def _encode_positions(graph: GraphBuilder, xy: str) -> str:
    centered = graph.add_node("Mul", graph.add_node("Sub", xy, 0.5), 4 * math.pi)
    phases = graph.add_node("MatMul", centered, "shared_image_embedding.positional_embedding")
    waves = graph.add_node("Sin", phases), graph.add_node("Cos", phases)
    return graph.add_node("Concat", *waves, axis=1)


def _embed_prompt(graph: GraphBuilder) -> str:
    """Return the output tokens, one token for each point, and the padding token: (T, 256)."""
    label_indices = graph.add_node("Cast", graph.reshape("labels", -1), to=7)  # int64
    labels = graph.add_node("Gather", "prompt_encoder.point_embed.weight", label_indices)
    points = graph.add_node("Add", _encode_positions(graph, "xy"), labels)
    outputs = (f"{_DECODER}.{n}.weight" for n in ("obj_score_token", "iou_token", "mask_tokens"))
    padding = "prompt_encoder.not_a_point_embed.weight"
    return graph.add_node("Concat", *outputs, points, padding, axis=0)


def _apply_two_way_block(
    graph: GraphBuilder, queries: str, keys: str, prompt: str, index: int
) -> tuple[str, str]:
    layer = f"{_DECODER}.transformer.layers.{index}"
    if index == 0:
        queries = _attend_to_prompt(graph, queries, queries, f"{layer}.self_attn")
        queries = graph.apply_layer_norm(queries, f"{layer}.layer_norm1", _EPSILON)
    else:
        located = graph.add_node("Add", queries, prompt)
        attended = _attend_to_prompt(graph, located, queries, f"{layer}.self_attn")
        queries = _add_and_normalize(graph, queries, attended, f"{layer}.layer_norm1")
    located, located_keys = (
        graph.add_node("Add", queries, prompt),
        graph.add_node("Add", keys, "positions"),
    )
    attended = _attend_to_image(
        graph, located, located_keys, keys, f"{layer}.cross_attn_token_to_image"
    )
    queries = _add_and_normalize(graph, queries, attended, f"{layer}.layer_norm2")
    hidden = _apply_mlp(graph, queries, f"{layer}.mlp")
    queries = _add_and_normalize(graph, queries, hidden, f"{layer}.layer_norm3")
    located = graph.add_node("Add", queries, prompt)
    attended = _attend_from_image(
        graph, located_keys, located, queries, f"{layer}.cross_attn_image_to_token"
    )
    return queries, _add_and_normalize(graph, keys, attended, f"{layer}.layer_norm4")


def _attend_to_prompt(graph: GraphBuilder, located: str, values: str, layer: str) -> str:
    """Self-attention among the prompt tokens."""
    query, key = (_project_heads(graph, located, f"{layer}.{n}_proj") for n in "qk")
    scores = graph.add_node("MatMul", query, graph.transpose(key, 0, 2, 1))
    weights = graph.add_node(
        "Softmax", graph.add_node("Div", scores, math.sqrt(_DIM / _HEAD_COUNT))
    )
    heads = graph.add_node("MatMul", weights, _project_heads(graph, values, f"{layer}.v_proj"))
    return graph.apply_linear(_merge_heads(graph, heads), f"{layer}.o_proj")


def _attend_to_image(graph: GraphBuilder, queries: str, keys: str, values: str, layer: str) -> str:
    """Prompt-to-image attention, as softmax((q Wk) keys^T) values Wv^T. The key bias cancels."""
    query = graph.add_node(
        "Div", _project_heads(graph, queries, f"{layer}.q_proj"), math.sqrt(_CROSS_HEAD_DIM)
    )
    query = graph.add_node("MatMul", query, _split_weight(graph, f"{layer}.k_proj.weight"))
    scores = graph.add_node("Gemm", graph.reshape(query, -1, _DIM), keys, transB=1)
    pooled = graph.add_node("MatMul", graph.add_node("Softmax", scores), values)
    value_weight = graph.transpose(_split_weight(graph, f"{layer}.v_proj.weight"), 0, 2, 1)
    heads = graph.add_node("MatMul", graph.reshape(pooled, _HEAD_COUNT, -1, _DIM), value_weight)
    merged = graph.add_node("Add", _merge_heads(graph, heads), f"{layer}.v_proj.bias")
    return graph.apply_linear(merged, f"{layer}.o_proj")


def _attend_from_image(
    graph: GraphBuilder, queries: str, keys: str, values: str, layer: str
) -> str:
    """Image-to-prompt attention, as softmax(queries (k Wq)^T + k bq) (v Wo^T)."""
    key = graph.add_node(
        "Div", _project_heads(graph, keys, f"{layer}.k_proj"), math.sqrt(_CROSS_HEAD_DIM)
    )
    bias = graph.add_node("MatMul", key, graph.reshape(f"{layer}.q_proj.bias", _HEAD_COUNT, -1, 1))
    key = graph.add_node("MatMul", key, _split_weight(graph, f"{layer}.q_proj.weight"))
    scores = graph.add_node(
        "Gemm", graph.reshape(key, -1, _DIM), queries, graph.reshape(bias, -1, 1), transB=1
    )
    cell_count = graph.get_size(queries, 0)
    # Softmax over the middle axis, written out because the operator would transpose twice.
    scores = graph.reshape(scores, _HEAD_COUNT, -1, cell_count)
    weights = graph.add_node(
        "Exp", graph.add_node("Sub", scores, graph.add_node("ReduceMax", scores, [1]))
    )
    weights = graph.add_node("Div", weights, graph.add_node("ReduceSum", weights, [1]))
    output_weight = _split_weight(graph, graph.transpose(f"{layer}.o_proj.weight", 1, 0))
    value = graph.add_node(
        "MatMul", _project_heads(graph, values, f"{layer}.v_proj"), output_weight
    )
    weights, value = graph.reshape(weights, -1, cell_count), graph.reshape(value, -1, _DIM)
    return graph.add_node("Gemm", weights, value, f"{layer}.o_proj.bias", transA=1)


def _predict_masks(graph: GraphBuilder, queries: str, keys: str) -> str:
    """Upscale the image tokens by 4 and take their product with each mask token."""
    x = graph.add_node("Add", _upscale_features(graph, keys, 1, -1, 4, 64), "skip_8")
    x = graph.apply_layer_norm(x, f"{_DECODER}.upscale_layer_norm", _UPSCALE_EPSILON)
    x = _upscale_features(graph, graph.add_node("Gelu", x), 2, -1, 4, 4, 32)
    features = graph.reshape(graph.add_node("Gelu", graph.add_node("Add", x, "skip_4")), -1, 32)
    filters = [
        _apply_mlp(
            graph,
            graph.slice_axis(queries, 2 + index, 3 + index),
            f"{_DECODER}.output_hypernetworks_mlps.{index}",
        )
        for index in range(_MASK_COUNT)
    ]
    logits = graph.add_node("Gemm", graph.add_node("Concat", *filters, axis=0), features, transB=1)
    grid_size = graph.get_size("tokens", 0)
    logits = graph.reshape(logits, _MASK_COUNT, grid_size, grid_size, 2, 2, 2, 2)
    logits = graph.transpose(logits, 0, 1, 3, 5, 2, 4, 6)
    return graph.reshape(logits, _MASK_COUNT, graph.add_node("Mul", grid_size, [4]), -1)


def _upscale_features(graph: GraphBuilder, x: str, index: int, *shape: int) -> str:
    """A 2x2 transposed convolution of stride 2, as a product. The skip features hold its bias."""
    weight = graph.transpose(f"{_DECODER}.upscale_conv{index}.weight", 0, 2, 3, 1)
    return graph.reshape(graph.add_node("MatMul", x, graph.reshape(weight, 0, -1)), *shape)


def _project_heads(graph: GraphBuilder, x: str, layer: str) -> str:
    """Project tokens (T, 256) to (heads, T, head_dim)."""
    return graph.transpose(graph.reshape(graph.apply_linear(x, layer), 0, _HEAD_COUNT, -1), 1, 0, 2)


def _merge_heads(graph: GraphBuilder, heads: str) -> str:
    return graph.reshape(graph.transpose(heads, 1, 0, 2), 0, -1)


def _split_weight(graph: GraphBuilder, weight: str) -> str:
    return graph.reshape(weight, _HEAD_COUNT, _CROSS_HEAD_DIM, _DIM)


def _add_and_normalize(graph: GraphBuilder, x: str, update: str, layer: str) -> str:
    return graph.apply_layer_norm(graph.add_node("Add", x, update), layer, _EPSILON)


def _apply_mlp(graph: GraphBuilder, x: str, layer: str) -> str:
    x = graph.add_node("Relu", graph.apply_linear(x, f"{layer}.proj_in"))
    if f"{layer}.layers.0.weight" in graph.weight_shapes:
        x = graph.add_node("Relu", graph.apply_linear(x, f"{layer}.layers.0"))
    return graph.apply_linear(x, f"{layer}.proj_out")
