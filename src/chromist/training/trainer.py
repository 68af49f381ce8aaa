"""The training loop: budget, learning-rate schedule, validation, checkpoints and resuming."""

import itertools
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from chromist.errors import ChromistError, ModelError
from chromist.models.archive import MODEL_FILENAME, ModelArchive, find_model
from chromist.training.checkpoint import (
    RunState,
    load_weights,
    read_checkpoint,
    restore_tensors,
    save_checkpoint,
)
from chromist.training.config import PRESET_NAMES, StepReport, TrainingConfig
from chromist.training.data import TrainingDataset
from chromist.training.distributed import DistributedContext, init_distributed
from chromist.training.export import export_model
from chromist.training.muon import Muon
from chromist.training.registry import build_training_spec
from chromist.training.spec import TrainingSpec
from chromist.utils.filesystem import check_outputs_differ_from_inputs

CHECKPOINT_FILENAME = "checkpoint.safetensors"
_WARMUP_STEPS = 40
_DECAY_FRACTION = 0.7
_MAX_CONSECUTIVE_FAILURES = 20
_MIN_MATRIX_SIDE = 8


def train_model(
    config: TrainingConfig, on_step: Callable[[StepReport], None] = lambda _: None
) -> Path | None:
    """Train, or resume the run in `config.output_directory`, and return the exported model file.

    Under torchrun only the main process calls `on_step` and exports; the others return None.

    Raises:
        ChromistError: The images, the initial model or the checkpoint are unusable, or the loss
            diverged.
    """
    torch.manual_seed(config.seed)
    with init_distributed() as context:
        trainer = Trainer(config, context)
        trainer.run_steps(on_step)
    if not context.is_main_process:
        return None
    model_path = config.output_directory / MODEL_FILENAME
    export_model(trainer.spec, model_path, trainer.build_model_card())
    return model_path


class Trainer:
    def __init__(self, config: TrainingConfig, context: DistributedContext) -> None:
        self._checkpoint_path = config.output_directory / CHECKPOINT_FILENAME
        model_path = config.output_directory / MODEL_FILENAME
        checkpoint = initial_archive = None
        if config.initial_model:
            check_outputs_differ_from_inputs([model_path], [find_model(config.initial_model)])
        if self._checkpoint_path.exists():
            checkpoint = read_checkpoint(self._checkpoint_path)
        elif model_path.exists():
            raise ChromistError(
                f"{config.output_directory}: contains another run's model; choose a new --out"
            )
        elif config.initial_model:
            initial_archive = ModelArchive.from_file(find_model(config.initial_model))
        stored_options = checkpoint[0].identity if checkpoint else {}
        if initial_archive:
            stored_options = initial_archive.card.get("training", {})
        stored_preset = str(stored_options.get("preset"))
        default_preset = stored_preset if stored_preset in PRESET_NAMES[config.network] else "small"
        self._config = config = replace(config, preset=config.preset or default_preset)
        self._context = context
        self._state = RunState(
            {"network": config.network, "preset": config.preset, "seed": config.seed}
        )
        if checkpoint:
            self._check_identity(checkpoint[0])

        self.spec = build_training_spec(config, pretrained=not (checkpoint or initial_archive))
        self._dataset = TrainingDataset(config, self.spec, context)
        if initial_archive:
            weights = {name: torch.tensor(v) for name, v in initial_archive.weights.items()}
            load_weights(self.spec, weights, source=config.initial_model)
        self.spec.criterion.to(context.device)
        self.spec.network.to(memory_format=torch.channels_last)
        self._learning_rate = config.learning_rate or self.spec.learning_rate
        self._optimizers = build_optimizers(self.spec, self._learning_rate)
        if checkpoint:
            self._state = checkpoint[0]
            restore_tensors(checkpoint[1], self.spec, self._optimizers, self._checkpoint_path)
        if len(set(context.gather_objects(self._state.step))) > 1:
            raise ChromistError(f"{config.output_directory}: must be shared by all machines")
        self._validation_batches = (
            self._dataset.build_validation_batches() if context.is_main_process else []
        )

    @property
    def progress(self) -> float:
        return self._config.compute_progress(self._state.step, self._state.seconds)

    def run_steps(self, on_step: Callable[[StepReport], None]) -> None:
        """Train until the budget is spent."""
        config, context, module = self._config, self._context, self.spec.compilable_module
        if config.compile_network:
            module.forward = torch.compile(module.forward, dynamic=False)
        criterion = context.wrap_ddp(self.spec.criterion)
        steps = ((step, self.progress) for step in itertools.count(self._state.step))
        batches = self._dataset.iter_batches(steps)
        start_time = time.monotonic() - self._state.seconds
        checkpoint_seconds, failure_count = -np.inf, 0
        while self.progress < 1:
            loss = self._run_step(criterion, next(batches))
            failure_count = 0 if np.isfinite(loss) else failure_count + 1
            if failure_count == _MAX_CONSECUTIVE_FAILURES:
                raise ChromistError(
                    f"training diverged at --learning-rate {self._learning_rate:g}; try a lower one"
                )
            self._state = state = replace(
                self._state,
                step=self._state.step + 1,
                seconds=context.broadcast_scalar(time.monotonic() - start_time),
                sample_count=self._state.sample_count + config.batch_size * context.world_size,
            )
            is_due = state.seconds - checkpoint_seconds >= 60 * config.checkpoint_minutes
            is_checkpoint, validation_loss = is_due or self.progress == 1, None
            if is_checkpoint:
                checkpoint_seconds, validation_loss = state.seconds, self._save_and_validate()
            if context.is_main_process:
                on_step(
                    StepReport(
                        step=state.step,
                        seconds=state.seconds,
                        progress=self.progress,
                        sample_count=state.sample_count,
                        loss=loss,
                        skipped=tuple(self._dataset.skipped),
                        is_checkpoint=is_checkpoint,
                        validation_loss=validation_loss,
                    )
                )
        vars(module).pop("forward", None)  # the exporter traces the uncompiled method

    def build_model_card(self) -> dict[str, object]:
        """Return the run's provenance, with the keys that the model file stores."""
        parameters = self.spec.network.parameters()
        return self._state.identity | {
            "trained_weights": sum(p.numel() for p in parameters if p.requires_grad),
            "batch": self._config.batch_size * self._context.world_size,
            "learning_rate": self._learning_rate,
            "steps": self._state.step,
            "minutes": round(self._state.seconds / 60, 1),
            "photos": self._dataset.image_count,
            "photos_seen": self._state.sample_count,
        }

    def _check_identity(self, stored_state: RunState) -> None:
        for name, value in self._state.identity.items():
            if (stored_value := stored_state.identity.get(name)) != value:
                raise ModelError(
                    f"{self._checkpoint_path}: is of a run with {name} {stored_value}, "
                    f"not {value}; repeat that run's options or choose another --out"
                )

    def _run_step(self, criterion: nn.Module, batch: dict[str, Tensor]) -> float:
        """Update the weights once. Returns the loss, or NaN if the gradient was not finite."""
        step = self._state.step
        rng = np.random.default_rng([self._config.seed, self._context.rank, step, 1])
        torch.manual_seed(rng.integers(2**32))  # so that a resumed run takes the same steps
        loss = self._compute_loss(criterion, batch)
        loss.backward()
        is_finite = bool(nn.utils.clip_grad_norm_(criterion.parameters(), 1.0).isfinite())
        schedule = min((step + 1) / _WARMUP_STEPS, (1 - self.progress) / _DECAY_FRACTION, 1)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                initial_rate = group.setdefault("initial_lr", group["lr"])
                group["lr"] = initial_rate * (1 if self.spec.use_constant_adam else schedule)
            if is_finite:
                optimizer.step()
            optimizer.zero_grad()
        return loss.item() if is_finite else np.nan

    def _compute_loss(self, criterion: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        device = self._context.device
        batch = {name: value.to(device, non_blocking=True) for name, value in batch.items()}
        with torch.autocast(device.type, torch.bfloat16, self._context.uses_mixed_precision):
            loss: Tensor = criterion(batch)
        return loss

    def _save_and_validate(self) -> float | None:
        """Write a checkpoint and return the validation loss."""
        self._dataset.skipped.update(*self._context.gather_objects(self._dataset.skipped))
        if not self._context.is_main_process:
            return None
        save_checkpoint(self._checkpoint_path, self._state, self.spec.network, self._optimizers)
        criterion = self.spec.criterion.eval()
        with torch.no_grad(), torch.compiler.set_stance("force_eager"):
            losses = [self._compute_loss(criterion, b).item() for b in self._validation_batches]
        criterion.train()
        return float(np.mean(losses)) if losses else None


def build_optimizers(spec: TrainingSpec, learning_rate: float) -> list[Optimizer]:
    """Use Muon for weight matrices and AdamW for the rest, unless the spec asks for Adam.

    A checkpoint stores optimizer state by the order of optimizers and parameters.
    """
    build_backbone = spec.build_backbone_optimizer
    backbone_optimizers = [build_backbone(learning_rate)] if build_backbone else []
    groups = [group for optimizer in backbone_optimizers for group in optimizer.param_groups]
    backbone = {parameter for group in groups for parameter in group["params"]}
    parameters = [p for p in spec.network.parameters() if p.requires_grad and p not in backbone]
    if spec.use_constant_adam:
        return [torch.optim.Adam(parameters, learning_rate)]

    def is_matrix(parameter: Tensor) -> bool:
        return parameter.ndim > 1 and min(parameter.shape[:2]) >= _MIN_MATRIX_SIDE

    vectors = itertools.filterfalse(is_matrix, parameters)
    return [
        Muon(filter(is_matrix, parameters), lr=learning_rate, weight_decay=0.05),
        torch.optim.AdamW(vectors, learning_rate, betas=(0.9, 0.99), weight_decay=0),
        *backbone_optimizers,
    ]
