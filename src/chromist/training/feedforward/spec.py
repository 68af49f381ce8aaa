"""The feed-forward networks' presets, losses and graphs."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from chromist.engines.feedforward_input import HISTOGRAM_SIZE, TILE_PX
from chromist.training.feedforward.base import FeedForwardNetwork
from chromist.training.feedforward.hcot import HCoTnet
from chromist.training.feedforward.iizuka import Iizuka
from chromist.training.feedforward.sampling import BatchSampler
from chromist.training.feedforward.unet import UNet
from chromist.training.feedforward.vit import ViT
from chromist.training.feedforward.zhang import Zhang
from chromist.training.spec import ExportSpec, TrainingSpec

_pooled_hcot = partial(HCoTnet, key_strides=(4, 2, 1), use_mask=True)
PRESETS: dict[str, dict[str, Callable[[], FeedForwardNetwork]]] = {
    "hcot": {
        "paper": HCoTnet,
        "small": partial(_pooled_hcot, widths=(64, 96, 160), layer_counts=(1, 2, 3)),
        "medium": partial(_pooled_hcot, widths=(64, 128, 256), layer_counts=(2, 2, 4)),
    },
    "unet": {"paper": UNet, "small": partial(UNet, width=16, use_mask=True)},
    "iizuka": {
        "paper": Iizuka,
        "small": partial(Iizuka, width=16, global_side_px=64, use_mask=True),
    },
    "zhang": {"paper": Zhang, "small": partial(Zhang, width=8)},
    "vit": {"paper": ViT, "small": partial(ViT, width=192, layer_count=6, use_mask=True)},
}
_PAPER_LEARNING_RATE, _PAPER_HINT_FRACTION = 4e-5, 0.005


class ChromaLoss(nn.Module):
    """HCoTnet section 4.1.2: the mean absolute error of ab.

    With `rmse_weight` above 0 it is mixed with each image's RMS error, which PSNR measures.
    """

    def __init__(self, network: FeedForwardNetwork, *, rmse_weight: float) -> None:
        super().__init__()
        self.network, self.rmse_weight = network, rmse_weight

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        inputs = batch["inputs"].contiguous(memory_format=torch.channels_last)
        extra_inputs = [batch["histogram"]] if "histogram" in batch else []
        errors: Tensor = self.network(inputs, *extra_inputs).float() - batch["ab"]
        rmse = (errors.square().mean((1, 2, 3)) + 0.5).sqrt().mean()
        return errors.abs().mean().lerp(rmse, self.rmse_weight)


def build_feedforward_spec(
    name: str, preset: str, hint_fraction: float | None, *, from_scratch: bool = True
) -> TrainingSpec:
    """The "paper" presets also train as the paper does."""
    network, is_paper = PRESETS[name][preset](), preset == "paper"
    return TrainingSpec(
        engine="direct",
        network=network,
        criterion=ChromaLoss(network, rmse_weight=0 if is_paper else 0.5),
        sample_batch=BatchSampler(
            hint_fraction=hint_fraction or (_PAPER_HINT_FRACTION if is_paper else None),
            is_progressive=from_scratch and preset == "small",
            use_augmentation=not is_paper,
            use_histogram=isinstance(network, Zhang),
        ),
        build_export_specs=lambda _shape: _build_export_specs(network),
        compilable_module=network,
        learning_rate=_PAPER_LEARNING_RATE if is_paper else 2e-3,
        use_constant_adam=is_paper,
    )


def _build_export_specs(network: FeedForwardNetwork) -> list[ExportSpec]:
    """These graphs run on tiles of one size, so no axis is dynamic."""
    inputs = {"picture": torch.rand(1, 4, TILE_PX, TILE_PX)}
    if isinstance(network, Zhang):
        inputs["histogram"] = torch.rand(1, HISTOGRAM_SIZE) / 10
    specs = [ExportSpec("forward", network.forward, inputs, compute_intensive=True)]
    if isinstance(network, HCoTnet):
        inputs = inputs | {"place": torch.rand(2)}
        method = network.compute_attention_maps
        specs.append(ExportSpec("attention_maps", method, inputs, compute_intensive=True))
    return specs
