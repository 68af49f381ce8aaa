"""Refits a semantic model's covariance function to hints in true colours.

python -m chromist.training.covariance_tuning MODEL PHOTOS... -o OUTPUT.chromist

Training also teaches the covariance to keep a chosen colour on its object. In the semantic engine
that is SAM's job, and the regression sees measured colours only. The features, the prior and the
object embedding stay frozen, so automatic colours and masks do not change.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from chromist.datasets import list_images
from chromist.errors import ChromistError, ModelError
from chromist.models.archive import ModelArchive, find_model
from chromist.training.checkpoint import load_weights
from chromist.training.export import export_model
from chromist.training.image_cache import ImageCache
from chromist.training.kernel.losses import KernelLoss, compute_log_mse, propagate_hints
from chromist.training.kernel.network import KERNEL_COUNT, KernelNetwork
from chromist.training.kernel.sampling import QUERY_COUNT, sample_batch
from chromist.training.kernel.spec import build_kernel_spec
from chromist.utils.filesystem import check_outputs_differ_from_inputs, check_writable

_CROP_COUNT, _STEP_COUNT, _BATCH_SIZE, _LEARNING_RATE = 1600, 750, 12, 1e-3
_HINT_COUNT_RANGES = ((4, 60), (60, 240), (240, 500))


class Points(NamedTuple):
    """The features (B, N, C), positions (B, N, 2) and true ab (B, N, 2) of points in B crops."""

    features: Tensor
    positions: Tensor
    ab: Tensor


@torch.no_grad()
def extract_points(criterion: KernelLoss, images: ImageCache, crop_count: int) -> Points:
    """Return QUERY_COUNT random points in each of `crop_count` crops of random `images`."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(crop_count):
        arrays = sample_batch(images, 1, rng, 0, semantic=True)
        batch = {name: torch.from_numpy(array) for name, array in arrays.items()}
        features, positions, _ = criterion.encode_points(batch)
        rows.append([values[:, -QUERY_COUNT:] for values in (features, positions, batch["ab"])])
    return Points(*(torch.cat(column) for column in zip(*rows, strict=True)))


def compute_regression_loss(network: KernelNetwork, points: Points, hint_count: int) -> Tensor:
    """Return the log MSE at `points`, given the first `hint_count` of them as hints."""
    descriptors = network.compute_descriptors(points.features, points.positions)
    features = network.build_kernel_features(descriptors)
    rows = network.compute_kernel(features[..., :hint_count], features)
    update = propagate_hints(network, descriptors, points.ab[:, :hint_count], *rows)
    errors = descriptors[..., :2] + update - points.ab
    return compute_log_mse(errors[:, hint_count:].square().sum(-1).mean(-1))


def tune_covariance(network: KernelNetwork, points: Points, step_count: int) -> None:
    """Fit the descriptor head's covariance outputs and the hint network to `points`, in place."""
    is_trainable = network.get_covariance_mask()
    output_layer = network.descriptor_head[-1]
    masks = {
        output_layer.get_parameter("weight"): is_trainable[:, None],
        output_layer.get_parameter("bias"): is_trainable,
        network.log_scales: torch.arange(KERNEL_COUNT + 1)[:, None] < KERNEL_COUNT,
    }
    hint_parameters = [
        value for name, value in network.named_parameters() if name.startswith("hint_")
    ]
    network.requires_grad_(False)
    parameters = [parameter.requires_grad_() for parameter in (*masks, *hint_parameters)]
    optimizer, rng = torch.optim.Adam(parameters), np.random.default_rng(0)
    for step in range(step_count):
        indices = torch.from_numpy(rng.integers(len(points.ab), size=_BATCH_SIZE))
        order = torch.from_numpy(rng.permutation(QUERY_COUNT))
        hint_count = int(rng.integers(*_HINT_COUNT_RANGES[step % len(_HINT_COUNT_RANGES)]))
        batch = Points(*(values[indices][:, order] for values in points))
        loss = compute_regression_loss(network, batch, hint_count)
        optimizer.zero_grad()
        loss.backward()
        for parameter, mask in masks.items():
            assert parameter.grad is not None
            parameter.grad *= mask
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(step / 30, 1 - step / step_count)
        if torch.nn.utils.clip_grad_norm_(parameters, 1.0).isfinite():
            optimizer.step()


def write_tuned_model(model_name: str, output_path: Path, image_paths: list[Path]) -> None:
    """Refit the model `model_name` on `image_paths`, and export it to `output_path`.

    Raises:
        ChromistError: The model is not a semantic one, no image is usable, or `output_path` is the
            model's own file, has another suffix than .chromist or is not writable.
    """
    if output_path.suffix != ".chromist":
        raise ChromistError(f"{output_path}: the output's suffix must be .chromist")
    model_path = find_model(model_name)
    archive = ModelArchive.from_file(model_path)
    if (engine := archive.card["engine"]) != "semantic":
        raise ModelError(f"{model_name}: is for the {engine!r} engine, not for 'semantic'")
    check_outputs_differ_from_inputs([output_path], [model_path])
    check_writable(output_path)
    provenance = archive.card["training"]
    spec = build_kernel_spec(provenance["preset"], semantic=True, pretrained=False)
    load_weights(spec, {k: torch.tensor(v) for k, v in archive.weights.items()}, source=model_name)
    criterion = spec.criterion.eval()
    assert isinstance(criterion, KernelLoss)
    images = ImageCache(list_images(image_paths), {}, {}, capacity_bytes=0)
    tune_covariance(criterion.network, extract_points(criterion, images, _CROP_COUNT), _STEP_COUNT)
    export_model(spec, output_path, provenance | {"covariance_crops": _CROP_COUNT})


def main() -> None:
    parser = argparse.ArgumentParser(description="Refit a semantic model's covariance function.")
    parser.add_argument("model_name", metavar="MODEL")
    parser.add_argument("-o", dest="output_path", metavar="OUTPUT", type=Path, required=True)
    parser.add_argument("image_paths", metavar="PHOTOS", type=Path, nargs="+")
    try:
        write_tuned_model(**vars(parser.parse_args()))
    except ChromistError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
