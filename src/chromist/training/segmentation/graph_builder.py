"""A minimal builder for ONNX graphs whose weights are supplied by name at load time."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Operand = str | float | Sequence[int] | np.ndarray[Any, Any]

_OPSETS = {"": 20, "com.microsoft": 1}
_IR_VERSION = 9  # the newest that ONNX Runtime 1.20 loads is 10


class GraphBuilder:
    """Appends nodes to a graph. Tensors are referred to by name.

    ONNX Runtime folds every node that depends only on weights when it loads the graph, so
    transposing or multiplying weights here costs nothing at inference time.

    Args:
        weight_shapes: Shape of each float32 tensor in the weights file, by name.
    """

    def __init__(self, weight_shapes: Mapping[str, Sequence[int]]) -> None:
        self.weight_shapes = weight_shapes
        self.nodes: list[onnx.NodeProto] = []
        self._initializers: dict[str, TensorProto] = {}
        self._counter = itertools.count()

    @property
    def weight_names(self) -> list[str]:
        """Names of the weights that the graph uses."""
        return [name for name in self._initializers if name in self.weight_shapes]

    def add_node(self, operator: str, *inputs: Operand, **attributes: Any) -> str:
        """Append a single-output node and return the name of its output.

        An input is a tensor name, a weight name or a constant. `operator` may have a domain
        prefix, as in "com.microsoft.MultiHeadAttention".
        """
        domain, _, name = operator.rpartition(".")
        output = self.make_name()
        input_names = [self._resolve_operand(operand) for operand in inputs]
        self.nodes.append(
            helper.make_node(name, input_names, [output], domain=domain, **attributes)
        )
        return output

    def make_name(self) -> str:
        """Return an unused tensor name."""
        return f"t{next(self._counter)}"

    def reshape(self, x: str, *shape: int | str) -> str:
        """Reshape `x`. A string in `shape` names an int64 tensor of shape (1,)."""
        if all(isinstance(size, int) for size in shape):
            return self.add_node("Reshape", x, np.array(shape, np.int64))
        sizes = [size if isinstance(size, str) else [size] for size in shape]
        return self.add_node("Reshape", x, self.add_node("Concat", *sizes, axis=0))

    def transpose(self, x: str, *axes: int) -> str:
        """Permute the axes of `x`."""
        return self.add_node("Transpose", x, perm=axes)

    def slice_axis(self, x: str, start: int, stop: int | str, axis: int = 0) -> str:
        """Take `start:stop` along `axis`."""
        return self.add_node("Slice", x, [start], stop if isinstance(stop, str) else [stop], [axis])

    def get_size(self, x: str, axis: int) -> str:
        """Return the size of one axis of `x`, as an int64 tensor of shape (1,)."""
        return self.add_node("Shape", x, start=axis, end=axis + 1)

    def apply_affine(self, x: str, weight: str, bias: str) -> str:
        """Compute x @ weight.T + bias, for `weight` (outputs, inputs)."""
        return self.add_node("Add", self.add_node("MatMul", x, self.transpose(weight, 1, 0)), bias)

    def apply_linear(self, x: str, layer: str) -> str:
        """Apply the linear layer with the weight prefix `layer`."""
        return self.apply_affine(x, f"{layer}.weight", f"{layer}.bias")

    def apply_layer_norm(self, x: str, layer: str, epsilon: float) -> str:
        """Normalize the last axis with the weights of `layer`."""
        weights = f"{layer}.weight", f"{layer}.bias"
        return self.add_node("LayerNormalization", x, *weights, epsilon=epsilon)

    def serialize_model(
        self, inputs: Mapping[str, Sequence[int | str]], outputs: Sequence[str]
    ) -> bytes:
        """Return the ONNX model, given each float32 input's shape and the output tensors."""
        initializers = list(self._initializers.values())
        graph = helper.make_graph(
            self.nodes,
            "graph",
            [describe_tensor(name, shape) for name, shape in inputs.items()],
            [describe_tensor(name) for name in outputs],
            initializers,
        )
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _resolve_operand(self, operand: Operand) -> str:
        if not isinstance(operand, str):
            name = self.make_name()
            value = np.asarray(operand)
            value = value.astype(np.float32 if value.dtype.kind == "f" else np.int64)
            self._initializers[name] = numpy_helper.from_array(value, name)
            return name
        if operand in self.weight_shapes and operand not in self._initializers:
            tensor = TensorProto(
                name=operand,
                data_type=TensorProto.FLOAT,
                dims=self.weight_shapes[operand],
                data_location=TensorProto.EXTERNAL,
            )
            tensor.external_data.add(key="location", value="model.safetensors")
            self._initializers[operand] = tensor
        return operand


def describe_tensor(name: str, shape: Sequence[int | str] | None = None) -> onnx.ValueInfoProto:
    """Declare a float32 input or output. A string in `shape` is a dynamic axis."""
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
