"""The model file: a zip archive of `card.json`, `weights.safetensors` and ONNX graphs.

The graphs hold no weights. They refer by name to tensors in the archive, from which training can
therefore also start, or in a hub model. Nothing in the file is executed or unpickled.
"""

import json
import os
import threading
import zipfile
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from chromist.errors import ModelError
from chromist.models import hub
from chromist.models.onnx_session import OnnxSession
from chromist.utils.filesystem import StrPath
from chromist.utils.parallel import get_thread_count, must_run_inline
from chromist.utils.typing import Array

FORMAT = "chromist-model"
FORMAT_VERSION, _MIN_FORMAT_VERSION = 3, 2  # 3 adds the optional "matrices_are_inputs"
MODEL_FILENAME = "model.chromist"
_BUILT_IN_DIRECTORY = Path(__file__).parent
_MAX_BYTES = 2**30


@dataclass(frozen=True, eq=False)
class ModelArchive:
    """The contents of a model file.

    `card` has the stored keys "engine", "training" and "graphs". Each entry of "graphs" has
    "heavy" (the graph is compute-intensive), optionally "arena" (false to free activations after
    each run) and "matrices_are_inputs", and its weight names under "weights" or under a key of
    `hub.HUB_MODELS`.
    """

    card: Mapping[str, Any]
    weights: Mapping[str, Array]
    graphs: Mapping[str, bytes]

    def write_file(self, path: Path) -> None:
        """Write the archive to `path`, uncompressed, since inflating would slow every start."""
        card = {"format": FORMAT, "version": FORMAT_VERSION, **self.card}
        members = {
            "card.json": json.dumps(card, indent=1).encode(),
            "weights.safetensors": safetensors.numpy.save(dict(self.weights)),
        } | {f"{name}.onnx": graph for name, graph in self.graphs.items()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content)

    @classmethod
    def from_file(cls, path: Path) -> "ModelArchive":
        """Read the archive at `path`.

        Raises:
            ModelError: The file is corrupt, larger than 1 GiB, or of an unsupported version.
        """
        try:
            with zipfile.ZipFile(path) as archive:
                byte_count = sum(member.file_size for member in archive.infolist())
                if byte_count > _MAX_BYTES:
                    raise ModelError(f"{path}: holds {byte_count:,} bytes (maximum {_MAX_BYTES:,})")
                card = json.loads(archive.read("card.json"))
                if card["format"] != FORMAT or "engine" not in card:
                    raise ValueError(card["format"])
                _check_version(path, card["version"], card["engine"])
                weights = safetensors.numpy.load(archive.read("weights.safetensors"))
                graphs = {name: archive.read(f"{name}.onnx") for name in card["graphs"]}
        except ModelError:
            raise
        except Exception as error:  # zip, JSON and safetensors each fail in several ways
            raise ModelError(
                f"{path}: is not a Chromist model, or is corrupt; training writes {MODEL_FILENAME}"
            ) from error
        return cls(card, weights, graphs)


def _check_version(path: Path, version: int, engine: str) -> None:
    if version > FORMAT_VERSION:
        raise ModelError(f"{path}: was written by a newer Chromist; upgrade to use it")
    if version < _MIN_FORMAT_VERSION and engine != "direct":  # whose graphs are as in version 1
        raise ModelError(
            f"{path}: is a version {version} model file, and the oldest supported is "
            f"{_MIN_FORMAT_VERSION}; train the model again with `chromist train`"
        )


class Model:
    """An archive's graphs, each loaded on first use. All methods are thread-safe.

    Args:
        archive: The graphs and their weights.
        name: What error messages call the model.
    """

    def __init__(self, archive: ModelArchive, name: object) -> None:
        self.engine, self.name = str(archive.card["engine"]), name
        self._archive = archive
        # Keyed by process id, graph and thread count. Neither a session's threads nor a held lock
        # survive a fork. The parent's sessions stay referenced: deleting one joins its threads.
        self._sessions: dict[tuple[int, str, int], OnnxSession] = {}
        self._locks: dict[tuple[int, str, int], threading.Lock] = {}
        self._weights: dict[str, dict[str, Array]] = {}  # by graph; its sessions share them

    @property
    def hub_models(self) -> list[hub.HubModel]:
        """The third-party weights that the graphs need."""
        entries = self._archive.card["graphs"].values()
        return [model for key, model in hub.HUB_MODELS.items() if any(key in e for e in entries)]

    def has_graph(self, graph: str) -> bool:
        """Return whether the archive has a graph with this name."""
        return graph in self._archive.graphs

    def get_input_names(self, graph: str) -> list[str]:
        """Load `graph` and return the names of its inputs, in order."""
        return self._get_session(graph, is_inline=must_run_inline()).input_names

    def load_graphs(self) -> None:
        """Load the graphs ahead of their first use, unless that needs a download."""
        if not hub.list_missing_models(self.hub_models):
            for graph in self._archive.card["graphs"]:
                self._get_session(graph, is_inline=False)

    def run_graph(self, graph: str, *inputs: Array, is_exclusive: bool = False) -> list[Array]:
        """Return the outputs of `graph`.

        On a pool thread the graph runs single-threaded, because the other cores are busy. With
        `is_exclusive`, the caller holds a lock that makes other jobs wait, so all cores are used.

        Raises:
            ModelError: The graph is missing, or its weights are unavailable or do not fit it.
        """
        is_inline = not is_exclusive and must_run_inline()
        return self._get_session(graph, is_inline=is_inline).run_inference(*inputs)

    def _get_session(self, graph: str, *, is_inline: bool) -> OnnxSession:
        is_parallel = not is_inline and self._archive.card["graphs"].get(graph, {}).get("heavy")
        thread_count = get_thread_count() if is_parallel else 1
        key = os.getpid(), graph, thread_count
        if key not in self._sessions:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in self._sessions:
                    self._sessions[key] = self._create_session(graph, thread_count)
        return self._sessions[key]

    def _create_session(self, graph: str, thread_count: int) -> OnnxSession:
        try:
            entry = self._archive.card["graphs"][graph]
            if graph not in self._weights:
                self._weights.setdefault(graph, self._load_weights(entry))
            return OnnxSession(
                self._archive.graphs[graph],
                self._weights[graph],
                compute_intensive=entry["heavy"],
                thread_count=thread_count,
                matrices_are_inputs=entry.get("matrices_are_inputs", False),
                use_arena=entry.get("arena", True),
            )
        except ModelError:
            raise
        except Exception as error:  # ONNX Runtime's exceptions share no base class
            raise ModelError(
                f"{self.name}: its {graph!r} graph is missing or does not fit its weights"
            ) from error

    def _load_weights(self, entry: Mapping[str, Any]) -> dict[str, Array]:
        weights = {name: self._archive.weights[name] for name in entry.get("weights", ())}
        for key, model in hub.HUB_MODELS.items():
            if key in entry:
                weights |= hub.load_weights(model, entry[key])
        return {name: np.asarray(weight, np.float32) for name, weight in weights.items()}


def list_built_in_models() -> dict[str, Path]:
    """Return the path of each shipped model, by engine name."""
    return {path.stem: path for path in sorted(_BUILT_IN_DIRECTORY.glob("*.chromist"))}


def find_model(name: StrPath, *, other_names: Iterable[str] = ()) -> Path:
    """Return the file for a built-in name, a model file, or a training output directory.

    Raises:
        ModelError: There is no such file. The message lists the built-in names and `other_names`.
    """
    built_in = list_built_in_models()
    if isinstance(name, str) and name in built_in:
        return built_in[name]
    path = Path(name, MODEL_FILENAME) if os.path.isdir(name) else Path(name)
    if not os.path.isfile(path):
        names = ", ".join([*built_in, *other_names])
        raise ModelError(f"{path}: is neither a model file nor one of: {names}")
    return path


def load_model(name: StrPath) -> Model:
    """Return the model for `name`, as in `find_model`. It is shared until its file changes."""
    path = find_model(name)
    stat = path.stat()
    with _LOAD_LOCKS.setdefault(os.getpid(), threading.Lock()):
        return _load_cached(path.absolute(), (stat.st_ino, stat.st_size, stat.st_mtime_ns))


_LOAD_LOCKS: dict[int, threading.Lock] = {}


@lru_cache(maxsize=16)
def _load_cached(path: Path, _file_identity: Hashable) -> Model:
    return Model(ModelArchive.from_file(path), path)
