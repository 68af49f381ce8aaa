"""Whole training runs. Kernel networks start from the shipped weights."""

import contextlib
import hashlib
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_rejected, compute_ab_distance, run_command, sample_true_hints
from PIL import Image
from safetensors.torch import load_file

from chromist import ChromistError, GuideError, ModelError, colorize
from chromist.datasets import list_images
from chromist.models.archive import Model, ModelArchive, find_model
from chromist.training import trainer
from chromist.training.checkpoint import load_weights
from chromist.training.config import PRESET_NAMES, TrainingConfig
from chromist.training.image_cache import ImageCache
from chromist.training.registry import build_training_spec

FIXTURES = Path(__file__).parent.parent / "fixtures"
FEEDFORWARD_NETWORKS = [name for name, presets in PRESET_NAMES.items() if "paper" in presets]


class InterruptedRunError(Exception):
    pass


@pytest.fixture
def config(album, tmp_path):
    return TrainingConfig(
        image_paths=(album,),
        output_directory=tmp_path / "run",
        network="vit",
        steps=6,
        batch_size=1,
    )


@pytest.fixture
def no_export(monkeypatch):
    monkeypatch.setattr(trainer, "export_model", lambda *_: None)


def train_until(step, config):
    def interrupt_run(report):
        if report.step == step:
            raise InterruptedRunError

    with contextlib.suppress(InterruptedRunError):
        trainer.train_model(config, interrupt_run)


def collect_reports(config):
    reports = []
    trainer.train_model(config, reports.append)
    return reports


def read_tensors(config):
    return load_file(config.output_directory / trainer.CHECKPOINT_FILENAME)


@pytest.mark.parametrize("network", FEEDFORWARD_NETWORKS)
def test_feedforward_validation_loss_decreases(config, no_export, monkeypatch, network):
    monkeypatch.setattr(trainer, "_WARMUP_STEPS", 2)
    reports = collect_reports(replace(config, network=network, steps=24))
    assert [report.step for report in reports] == list(range(1, 25))
    assert reports[-1].validation_loss < 0.9 * reports[0].validation_loss


@pytest.mark.parametrize("preset", ["small", "medium"])
def test_kernel_validation_loss_decreases(config, no_export, monkeypatch, preset):
    monkeypatch.setattr(trainer, "_WARMUP_STEPS", 2)
    reports = collect_reports(replace(config, network="kernel", preset=preset, steps=16))
    assert reports[-1].validation_loss < reports[0].validation_loss - 0.5  # a logarithmic loss


@pytest.mark.parametrize(
    ("network", "preset"),
    [*((name, "small") for name in PRESET_NAMES), ("semantic", "large")],
)
def test_loss_in_bfloat16_matches_float32(config, album, network, preset):
    torch.manual_seed(0)
    spec = build_training_spec(replace(config, network=network, preset=preset), pretrained=False)
    images = ImageCache(list_images([album]), {}, {}, capacity_bytes=0)
    batch = spec.sample_batch(images, 1, np.random.default_rng(0), 0)
    batch = {
        name: torch.as_tensor(value[:2] if value.ndim > 1 else value)
        for name, value in batch.items()
    }
    spec.criterion.eval()
    with torch.no_grad():
        expected = spec.criterion(batch)
        with torch.autocast("cpu", torch.bfloat16):
            loss = spec.criterion(batch)
    assert loss.dtype == torch.float32
    assert loss.item() == pytest.approx(expected.item(), rel=0.05)


def test_resumed_run_equals_uninterrupted_run(config, no_export, tmp_path):
    config = replace(config, checkpoint_minutes=0)
    resumed = replace(config, output_directory=tmp_path / "resumed")
    train_until(3, resumed)
    assert [report.step for report in collect_reports(resumed)] == [4, 5, 6]
    trainer.train_model(config)
    torch.testing.assert_close(read_tensors(resumed), read_tensors(config), rtol=0, atol=0)


def test_seed_changes_the_weights(config, no_export, tmp_path):
    configs = [replace(config, output_directory=tmp_path / str(n), seed=n, steps=1) for n in (0, 1)]
    for seeded_config in configs:
        trainer.train_model(seeded_config)
    assert not torch.equal(*(read_tensors(c)["network/patches.weight"] for c in configs))


def test_checkpoint_of_0_4_0_resumes_with_its_optimizer_state(config, no_export):
    shutil.copytree(FIXTURES / "training-0.4.0", config.output_directory)
    reports = collect_reports(replace(config, network="unet", steps=3))
    assert [(report.step, report.sample_count) for report in reports] == [(3, 3)]
    assert read_tensors(config)["optimizer1/0/step"] == 3


def test_model_of_0_4_0_colorizes(colour, gray):
    hints = sample_true_hints(colour, 30)
    results = [colorize(gray, h, engine=FIXTURES / "training-0.4.0") for h in (hints, ())]
    assert compute_ab_distance(*results).max() > 0


def test_compact_network_keeps_the_parameter_order_of_0_4_0(config):
    """A checkpoint indexes optimizer state by this order."""
    spec = build_training_spec(replace(config, network="semantic"), pretrained=False)
    shapes = [tuple(parameter.shape) for parameter in spec.network.parameters()]
    assert hashlib.sha256(str(shapes).encode()).hexdigest().startswith("60f4230c869d5808")


def test_weights_without_auxiliary_modules_load(config):
    spec = build_training_spec(replace(config, network="kernel"), pretrained=False)
    weights = {
        name: torch.full_like(value, 0.5)
        for name, value in spec.network.state_dict().items()
        if not name.startswith("auxiliary.")
    }
    load_weights(spec, weights, source="weights")
    assert spec.network.log_scales.unique().tolist() == [0.5]


@pytest.mark.parametrize("unfreeze", [False, True])
def test_backbone_changes_only_if_unfrozen(config, no_export, unfreeze):
    config = replace(
        config, network="kernel", initial_model="kernel", steps=2, unfreeze_backbone=unfreeze
    )
    trainer.train_model(config)
    trained = read_tensors(config)
    changes = [
        not np.array_equal(value, trained[f"network/{name}"])
        for name, value in ModelArchive.from_file(find_model("kernel")).weights.items()
        if name.startswith(("backbone.", "encoder.cnn."))
    ]
    assert changes
    assert any(changes) == unfreeze


def test_time_budget_ends_the_run(config, no_export):
    reports = collect_reports(replace(config, steps=10**6, minutes=1e-6))
    assert [(report.step, report.progress) for report in reports] == [(1, 1)]


def test_checkpoint_of_another_network_is_rejected(config):
    train_until(1, config)
    with pytest.raises(ModelError, match=r"checkpoint\.safetensors: .*network vit, not unet"):
        trainer.train_model(replace(config, network="unet"))


def test_truncated_checkpoint_is_rejected(config):
    train_until(1, config)
    path = config.output_directory / trainer.CHECKPOINT_FILENAME
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ModelError, match=r"checkpoint\.safetensors: .*corrupt"):
        trainer.train_model(config)


def test_initial_model_of_another_network_is_rejected(config):
    with pytest.raises(ModelError, match="hcot: its weights are for another network"):
        trainer.train_model(replace(config, initial_model="hcot"))


@pytest.mark.parametrize(
    "override",
    [
        {"steps": None},
        {"batch_size": 0},
        {"minutes": float("nan")},
        {"network": "gan"},
        {"preset": "large"},
        {"hint_fraction": 5},
    ],
)
def test_invalid_config_raises(config, override):
    with pytest.raises(ChromistError):
        replace(config, **override)


def test_command_trains_on_shards_and_exports_a_working_model(album, tmp_path, colour, gray):
    with tarfile.open(tmp_path / "photos.tar", "w") as shard:
        shard.add(album, "album")
    (tmp_path / "masks").mkdir()
    mask = np.pad(np.full((60, 60), 255, np.uint8), 30)
    Image.fromarray(mask).save(tmp_path / "masks/coffee1.png")
    options = [
        "--init",
        "kernel",
        "--steps",
        "2",
        "--batch",
        "3",
        "--learning-rate",
        "1e-4",
        "--workers",
        "1",
    ]
    paths = tmp_path / "photos.tar", "-o", tmp_path / "run", "--masks", tmp_path / "masks"
    process = run_command("train", *paths, *options)
    assert process.returncode == 0, process.stderr
    assert "Bad photos skipped: 2" in process.stdout
    assert "broken.jpg" in process.stderr
    hints = sample_true_hints(colour, 30)
    results = [colorize(gray, hints, engine=engine) for engine in (tmp_path / "run", "kernel")]
    assert 0 < compute_ab_distance(*results).mean() < 2


def test_two_processes_train_one_model_that_takes_a_reference(album, tmp_path, colour, gray):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    options = ["--network", "zhang", "--steps", "3", "--batch", "1"]
    command = [*launcher, "-m", "chromist", "train", album, "-o", tmp_path, *options]
    subprocess.run(command, check=True)
    assert ModelArchive.from_file(tmp_path / "model.chromist").card["training"]["photos_seen"] == 6
    results = [colorize(gray, reference=r, engine=tmp_path) for r in (None, colour)]
    assert not np.array_equal(*results)
    with pytest.raises(GuideError, match="has no colour"):
        colorize(gray, reference=gray, engine=tmp_path)


def test_export_that_differs_from_pytorch_is_discarded(config, monkeypatch):
    run_graph = Model.run_graph
    monkeypatch.setattr(Model, "run_graph", lambda *args: [y + 1 for y in run_graph(*args)])
    with pytest.raises(ModelError, match="ONNX and PyTorch differ"):
        trainer.train_model(replace(config, network="unet", steps=1))
    filenames = [path.name for path in config.output_directory.iterdir()]
    assert filenames == [trainer.CHECKPOINT_FILENAME]


def test_directory_of_corrupt_images_is_rejected(tmp_path):
    for index in range(3):
        (tmp_path / f"{index}.jpg").write_text("text")
    process = run_command(
        "train", tmp_path, "-o", tmp_path / "run", "--network", "unet", "--steps", 1
    )
    assert_rejected(process, "no usable colour image")


def test_semantic_network_initialized_from_kernel_has_its_loss(config, no_export):
    losses = []
    for network in ("kernel", "semantic"):
        options = {"initial_model": "kernel", "steps": 1, "learning_rate": 1e-9}
        directory = config.output_directory / network
        run_config = replace(config, network=network, output_directory=directory, **options)
        losses.append(collect_reports(run_config)[0].validation_loss)
    assert losses[1] == pytest.approx(losses[0], abs=1e-3)
