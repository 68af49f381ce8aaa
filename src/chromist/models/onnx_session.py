"""Inference with one ONNX graph."""

from collections.abc import Mapping

import onnxruntime

from chromist.utils.typing import Array

_GPU_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "DmlExecutionProvider")


def select_providers(*, compute_intensive: bool) -> list[str]:
    """Return execution providers in order of preference.

    An installed GPU provider is used only if the graph is `compute_intensive` enough to repay the
    transfers.
    """
    available = onnxruntime.get_available_providers() if compute_intensive else []
    return [name for name in _GPU_PROVIDERS if name in available] + ["CPUExecutionProvider"]


class OnnxSession:
    """A loaded graph. `run_inference` is thread-safe.

    Args:
        graph: The serialized ONNX model.
        weights: Its external initializers, float32, by name.
        compute_intensive: Use a GPU if there is one.
        thread_count: The CPU threads of one run, the caller's included.
        matrices_are_inputs: The graph takes the 2-D `weights` as inputs. ONNX Runtime copies
            initializers, which doubles the load time and the memory of a large model.
        use_arena: Keep activation memory between runs, which suits graphs that run often.
    """

    def __init__(
        self,
        graph: bytes,
        weights: Mapping[str, Array],
        *,
        compute_intensive: bool,
        thread_count: int = 1,
        matrices_are_inputs: bool = False,
        use_arena: bool = True,
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # failures are raised; the library prints nothing
        options.intra_op_num_threads = thread_count
        # Threads that kept spinning after a run would take the cores from the renderer.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_mem_pattern = False  # it would be planned again for every input shape
        options.enable_cpu_mem_arena = use_arena
        values = {k: onnxruntime.OrtValue.ortvalue_from_numpy(v) for k, v in weights.items()}
        self._weight_inputs = {
            name: values.pop(name)
            for name, weight in weights.items()
            if matrices_are_inputs and weight.ndim == 2
        }
        if values:
            options.add_external_initializers(list(values), list(values.values()))
        providers = select_providers(compute_intensive=compute_intensive)
        self._session = onnxruntime.InferenceSession(graph, options, providers)
        self.input_names = [
            node.name for node in self._session.get_inputs() if node.name not in weights
        ]
        self._weight_values = values  # ONNX Runtime may keep pointers into them

    def run_inference(self, *inputs: Array) -> list[Array]:
        """Return the graph's outputs for `inputs`, given in the order of `input_names`."""
        named_inputs = dict(zip(self.input_names, inputs, strict=True))
        return list(self._session.run(None, named_inputs | self._weight_inputs))
