"""Third-party weights that are not shipped: pinned files on the Hugging Face Hub."""

import hashlib
import os
import queue
import threading
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import safetensors.numpy

from chromist.errors import ModelError
from chromist.utils.typing import Array

ProgressCallback = Callable[[int, int], None]

WEIGHTS_FILENAME = "model.safetensors"
_RETRY_STATUS_CODES = (408, 429, 500, 502, 503, 504)
_RETRY_DELAYS_S = (0.5, 1.0, 2.0, 4.0)
_CONNECT_TIMEOUT_S, _CANCEL_POLL_INTERVAL_S = 10.0, 0.05


class WeightsUnavailableError(ModelError):
    """Third-party weights are not on this machine and cannot be downloaded."""


class DownloadCancelledError(ModelError):
    """The caller set the `cancel` event of a download."""


class _TransientError(Exception):
    """A failed request that is worth repeating."""


@dataclass(frozen=True)
class HubModel:
    """One revision of a repository's weights file.

    If the environment variable `directory_variable` is set, it names a directory that holds the
    file, and the hub is not used.
    """

    repository: str
    revision: str
    sha256: str
    size_bytes: int
    directory_variable: str


DINOV2 = HubModel(
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    88_249_960,
    "CHROMIST_DINOV2",
)
SAM2 = HubModel(
    "facebook/sam2.1-hiera-tiny",
    "de431c4043854a71d8101e17995dfe596bf101a5",
    "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    155_908_064,
    "CHROMIST_SAM2",
)
# By the key that lists a graph's weight names in a model card. The keys are stored.
HUB_MODELS = {"dinov2": DINOV2, "sam2": SAM2}


def find_local_weights(model: HubModel) -> Path | None:
    """Return the weights file in the user's directory or the hub cache, without network access."""
    directory = os.environ.get(model.directory_variable)
    path = Path(directory, WEIGHTS_FILENAME) if directory else _get_cache_path(model)
    return path if os.path.isfile(path) else None


def list_missing_models(models: Iterable[HubModel] = HUB_MODELS.values()) -> list[HubModel]:
    """Return those of `models` that have no local weights, without network access."""
    return [model for model in models if find_local_weights(model) is None]


def download_missing_models(
    models: Iterable[HubModel] = HUB_MODELS.values(),
    *,
    progress: ProgressCallback | None = None,
    cancel: threading.Event | None = None,
) -> None:
    """Download those of `models` that have no local weights, and verify their SHA-256.

    Args:
        models: By default, all that the semantic engine needs.
        progress: Called on this thread with the bytes received and the total bytes of all
            missing files. By default, a progress bar is drawn if standard error is a terminal.
        cancel: Setting it ends the download within 0.1 s, even if the transfer has stalled.

    Raises:
        WeightsUnavailableError: The hub is unreachable, its file has another hash, the cache is
            not writable, or a model's directory variable names a directory without the file.
        DownloadCancelledError: `cancel` was set.
    """
    missing = list_missing_models(models)
    for model in missing:
        if directory := os.environ.get(model.directory_variable):
            raise WeightsUnavailableError(
                f"{directory}: {model.directory_variable} names this directory, "
                f"but it has no {WEIGHTS_FILENAME}"
            )
    if not missing:
        return
    total_bytes, finished_bytes = sum(model.size_bytes for model in missing), 0
    with _open_progress(progress, total_bytes) as report:
        for model in missing:
            with closing(_download_file(model, cancel or threading.Event())) as byte_counts:
                for byte_count in byte_counts:
                    report(finished_bytes + byte_count, total_bytes)
            finished_bytes += model.size_bytes


def load_weights(model: HubModel, names: Iterable[str] | None = None) -> dict[str, Array]:
    """Read the tensors `names`, or all tensors, after downloading the file if it is missing.

    Raises:
        WeightsUnavailableError: See `download_missing_models`.
        ModelError: The file is corrupt or belongs to another model.
    """
    download_missing_models([model])
    path = find_local_weights(model)
    try:
        # Tensors are copied out of a memory map, which would double the peak resident size.
        with safetensors.safe_open(str(path), "numpy", backend="pread") as file:
            stored_names = file.keys()
            requested_names = stored_names if names is None else list(names)
            if absent := set(requested_names).difference(stored_names):
                raise ModelError(f"{path}: is not {model.repository}; it lacks {min(absent)}")
            return {name: file.get_tensor(name) for name in requested_names}
    except (safetensors.SafetensorError, TypeError) as error:
        raise ModelError(f"{path}: is corrupt; delete it and fetch it again") from error
    except OSError as error:
        raise ModelError(f"{path}: cannot be read: {error}") from error


def _get_cache_path(model: HubModel) -> Path:
    """The file's path in the hub's documented cache layout, which other programs share."""
    from huggingface_hub import constants

    cache = Path(os.environ.get("HF_HUB_CACHE") or constants.HF_HUB_CACHE).expanduser()
    repository = "models--" + model.repository.replace("/", "--")
    return cache / repository / "snapshots" / model.revision / WEIGHTS_FILENAME


@contextmanager
def _open_progress(callback: ProgressCallback | None, total: int) -> Iterator[ProgressCallback]:
    if callback is not None:
        yield callback
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress

    console = Console(stderr=True)
    columns = "Downloading model weights", BarColumn(), DownloadColumn()
    with Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda byte_count, _: bar.update(task, completed=byte_count)


def _download_file(model: HubModel, cancel: threading.Event) -> Generator[int, None, None]:
    """Download into the cache, yielding the number of bytes received so far.

    `hf_hub_download` is not used because it cannot be cancelled and does not verify the hash.
    """
    path = _get_cache_path(model)
    temporary_path = path.with_name(f"{uuid.uuid4().hex}.incomplete")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _lock_download(model, cancel):
            if path.is_file():  # another thread or process has downloaded it meanwhile
                return
            for delay_s in (*_RETRY_DELAYS_S, None):
                try:
                    yield from _write_response(model, temporary_path, cancel)
                    break
                except _TransientError as error:
                    if delay_s is None:
                        raise _make_download_error(model, error) from error
                    cancel.wait(delay_s)
            temporary_path.replace(path)
    except OSError as error:
        raise WeightsUnavailableError(
            f"{path.parent}: cannot write to the model cache: {error.strerror}; "
            f"set HF_HUB_CACHE to a writable directory"
        ) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


@contextmanager
def _lock_download(model: HubModel, cancel: threading.Event) -> Iterator[None]:
    """Wait until no other thread or process downloads `model`, or until `cancel` is set."""
    import filelock

    lock = filelock.FileLock(_get_cache_path(model).with_suffix(".lock"))
    while not lock.is_locked:
        if cancel.is_set():
            raise DownloadCancelledError(f"the download of {model.repository} was cancelled")
        with suppress(filelock.Timeout):
            lock.acquire(timeout=_CANCEL_POLL_INTERVAL_S)
    try:
        yield
    finally:
        lock.release()


def _write_response(model: HubModel, path: Path, cancel: threading.Event) -> Iterator[int]:
    digest = hashlib.sha256()
    with path.open("wb") as file, closing(_iter_chunks(model, cancel)) as chunks:
        yield 0
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
            if file.tell() > model.size_bytes:
                break
            yield file.tell()
    if digest.hexdigest() != model.sha256:
        cause = f"its SHA-256 is {digest.hexdigest()}, expected {model.sha256}"
        raise _make_download_error(model, cause)


def _iter_chunks(model: HubModel, cancel: threading.Event) -> Generator[bytes, None, None]:
    """Yield the response body. A daemon thread reads it, as a blocked read cannot be cancelled."""
    results: queue.SimpleQueue[bytes | Exception | None] = queue.SimpleQueue()
    stop = threading.Event()
    threading.Thread(target=_read_response, args=(model, results.put, stop), daemon=True).start()
    try:
        while not cancel.is_set():
            with suppress(queue.Empty):
                result = results.get(timeout=_CANCEL_POLL_INTERVAL_S)
                if result is None:
                    return
                if isinstance(result, Exception):
                    raise result
                yield result
        raise DownloadCancelledError(f"the download of {model.repository} was cancelled")
    finally:
        stop.set()


def _read_response(
    model: HubModel, put: Callable[[bytes | Exception | None], None], stop: threading.Event
) -> None:
    """Pass each chunk of the response to `put`, and then None or the exception."""
    is_connected = False
    try:
        from huggingface_hub import constants, get_session, hf_hub_url

        endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
        url = hf_hub_url(
            model.repository, WEIGHTS_FILENAME, revision=model.revision, endpoint=endpoint
        )
        read_timeout_s = constants.HF_HUB_DOWNLOAD_TIMEOUT
        timeout = _CONNECT_TIMEOUT_S, read_timeout_s, read_timeout_s, read_timeout_s
        with get_session().stream("GET", url, follow_redirects=True, timeout=timeout) as response:
            is_connected = response.is_success or response.status_code in _RETRY_STATUS_CODES
            if not response.is_success:
                raise ConnectionError(f"HTTP {response.status_code}")
            for chunk in response.iter_bytes():
                if stop.is_set():
                    return
                put(chunk)
        put(None)
    except Exception as error:  # the client passes on the errors of several libraries
        # Without a network there is no retry, so that the fallback engine starts at once.
        put(_TransientError(error) if is_connected else _make_download_error(model, error))


def _make_download_error(model: HubModel, cause: object) -> WeightsUnavailableError:
    summary = " ".join(str(cause).split())[:200]
    return WeightsUnavailableError(
        f"cannot download {model.repository} ({summary}); run `chromist models --fetch` "
        f"once online, or set {model.directory_variable} to a directory with its {WEIGHTS_FILENAME}"
    )
