"""Exports a trained network to a model file, and checks the file against the network."""

import copy
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from chromist.errors import ModelError
from chromist.models import dinov2_weights
from chromist.models.archive import Model, ModelArchive
from chromist.training.log_suppression import silence_logger
from chromist.training.spec import ExportSpec, TrainingSpec
from chromist.utils.filesystem import atomic_write_path
from chromist.utils.typing import Array

_TRACE_SHAPE, _CHECK_SHAPE = (96, 128), (160, 64)
_TOLERANCE = 2e-3  # relative to an output's largest value


def export_model(spec: TrainingSpec, path: Path, provenance: Mapping[str, object]) -> None:
    """Write the model file, if ONNX Runtime reproduces the network on inputs of another shape.

    Weights are stored as float16, and the network's own are rounded to match.

    Raises:
        ModelError: An exported graph differs from the network.
    """
    network = spec.network.cpu().eval().requires_grad_(False)
    for parameter in network.parameters():
        parameter.data = parameter.data.half().float().contiguous()
    weights = {name: _to_stored_array(value) for name, value in network.state_dict().items()}
    prefixes = {module: name and f"{name}." for name, module in network.named_modules()}
    graphs, entries = {}, {}
    for graph in spec.build_export_specs(_TRACE_SHAPE):
        module: nn.Module = graph.method.__self__  # type: ignore[attr-defined]
        source = dinov2_weights.load_weights() if graph.uses_hub_weights else weights
        proto = _export_onnx_graph(module, graph, prefixes.get(module, ""))
        graphs[graph.graph_name], weight_names = _strip_weights(
            proto, source, as_inputs=graph.uses_hub_weights
        )
        entries[graph.graph_name] = {
            "heavy": graph.compute_intensive,
            "matrices_are_inputs": graph.uses_hub_weights,
            "dinov2" if graph.uses_hub_weights else "weights": weight_names,
        }
    card = {"engine": spec.engine, "training": provenance, "graphs": entries}
    with atomic_write_path(path) as temporary_path:
        ModelArchive(card, weights, graphs).write_file(temporary_path)
        model = Model(ModelArchive.from_file(temporary_path), path)
        for graph in spec.build_export_specs(_CHECK_SHAPE):
            _check_graph(model, graph, path)


def _to_stored_array(value: Tensor) -> Array:
    """Values that float16 holds exactly are stored as that. Running statistics keep their type."""
    is_exact = value.is_floating_point() and torch.equal(value.half().float(), value)
    return (value.half() if is_exact else value).contiguous().numpy()


def _export_onnx_graph(module: nn.Module, graph: ExportSpec, prefix: str) -> onnx.ModelProto:
    """Trace `graph`, with `prefix` before the names of `module`'s parameters."""
    traced_module = copy.copy(module)
    traced_module.forward = graph.method
    with warnings.catch_warnings(action="ignore"), silence_logger("torch.onnx"):
        program = torch.onnx.export(
            traced_module,
            tuple(graph.inputs.values()),
            input_names=list(graph.inputs),
            dynamic_shapes=[
                dict.fromkeys(graph.dynamic_axes.get(name, ()), torch.export.Dim.AUTO)
                for name in graph.inputs
            ],
            opset_version=20,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model, state_dict = program.model, module.state_dict()
    weights = [value for name, value in model.graph.initializers.items() if name in state_dict]
    # As graph inputs, weights are not folded into new constants, which the file would have to
    # hold a second time. ONNX Runtime does that folding when it loads the graph.
    model.graph.inputs.extend(weights)
    with silence_logger("onnx_ir"):
        onnxscript.optimizer.optimize(model)
    for value in weights:
        model.graph.inputs.remove(value)
        value.name = f"{prefix}{value.name}"
    onnxscript.optimizer.remove_unused_nodes(model)
    proto: onnx.ModelProto = program.model_proto
    return proto


def _strip_weights(
    model: onnx.ModelProto, weights: Mapping[str, Any], *, as_inputs: bool
) -> tuple[bytes, list[str]]:
    """Return the serialized graph with its weights to be supplied by name, and those names.

    They become external initializers. With `as_inputs`, matrices become inputs of the graph.
    """
    graph, weight_names = model.graph, []
    for tensor in list(graph.initializer):
        stored = weights.get(tensor.name)
        if stored is not None and np.array_equal(onnx.numpy_helper.to_array(tensor), stored):
            onnx.external_data_helper.set_external_data(tensor, "weights.safetensors")
            tensor.ClearField("raw_data")
            weight_names.append(tensor.name)
            if as_inputs and len(tensor.dims) == 2:
                graph.input.append(
                    onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
                )
                graph.initializer.remove(tensor)
    for element in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        element.ClearField("metadata_props")  # stack traces, with the training machine's paths
    return model.SerializeToString(), weight_names


def _check_graph(model: Model, graph: ExportSpec, path: Path) -> None:
    expected = graph.method(*graph.inputs.values())
    inputs = (value.contiguous().numpy() for value in graph.inputs.values())
    outputs = model.run_graph(graph.graph_name, *inputs)
    expected_outputs = expected if isinstance(expected, tuple) else (expected,)
    for output, expected_output in zip(outputs, expected_outputs, strict=True):
        scale = max(expected_output.abs().max().item(), 1)
        error = np.abs(output - expected_output.numpy()).max() / scale
        if not error <= _TOLERANCE:
            raise ModelError(
                f"{path}: ONNX and PyTorch differ by {error:.2g} in the {graph.graph_name!r} "
                f"graph (maximum {_TOLERANCE})"
            )
