"""The kernel networks' presets, optimizers and graphs."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from chromist.engines.kernel.engine import get_upsampled_shape
from chromist.models import dinov2_weights
from chromist.training.kernel.compact_network import CompactKernelNetwork
from chromist.training.kernel.deep_network import PRESETS, DeepKernelNetwork
from chromist.training.kernel.dinov2 import LAYER_COUNT, Dinov2
from chromist.training.kernel.losses import KernelLoss
from chromist.training.kernel.network import KernelNetwork
from chromist.training.kernel.sampling import sample_batch
from chromist.training.muon import Muon
from chromist.training.spec import ExportSpec, TrainingSpec

# Learning rates of pretrained weights, relative to the run's.
_CNN_RATE, _VIT_RATE, _VIT_LAYER_DECAY = 0.2, 0.03, 0.85


def build_kernel_spec(
    preset: str, *, semantic: bool, pretrained: bool, unfreeze_backbone: bool = False
) -> TrainingSpec:
    network: KernelNetwork
    compilable_module: nn.Module
    build_backbone_optimizer: Callable[[float], Optimizer]
    if preset == "small":
        network = compact = CompactKernelNetwork(pretrained=pretrained, semantic=semantic)
        vit, frozen_vit, compilable_module = Dinov2() if semantic else None, None, compact.backbone
        build_backbone_optimizer = partial(_build_compact_backbone_optimizer, compact)
    else:
        network = deep = DeepKernelNetwork(
            PRESETS[preset], pretrained=pretrained, semantic=semantic
        )
        vit, compilable_module = deep.vit, deep.encoder
        frozen_vit = Dinov2(resample_positions=True) if semantic and unfreeze_backbone else None
        build_backbone_optimizer = partial(_build_deep_backbone_optimizer, deep)
    return TrainingSpec(
        engine="semantic" if semantic else "kernel",
        network=network,
        criterion=KernelLoss(network, vit, frozen_vit),
        sample_batch=partial(sample_batch, semantic=semantic),
        build_export_specs=partial(_build_export_specs, network, vit),
        compilable_module=compilable_module,
        learning_rate=1.5e-3 if preset == "small" else 2e-3,
        optional_weight_prefixes=("semantic_adapter.", "auxiliary.", "vit.", "encoder.vit_"),
        build_backbone_optimizer=build_backbone_optimizer if unfreeze_backbone else None,
    )


def _build_compact_backbone_optimizer(
    network: CompactKernelNetwork, learning_rate: float
) -> Optimizer:
    parameters = network.backbone.unfreeze_convolutions()
    return Muon(parameters, lr=learning_rate, weight_decay=0, relative=True)


def _build_deep_backbone_optimizer(network: DeepKernelNetwork, learning_rate: float) -> Optimizer:
    """Unfreeze both backbones, with layer-wise learning-rate decay in DINOv2."""
    rates = dict.fromkeys(network.encoder.cnn.parameters(), _CNN_RATE)
    for name, parameter in network.vit.named_parameters() if network.vit else ():
        layer = re.match(r"encoder\.layer\.(\d+)", name)
        depth = int(layer[1]) + 1 if layer else LAYER_COUNT * name.startswith("layernorm")
        rates[parameter] = _VIT_RATE * _VIT_LAYER_DECAY ** (LAYER_COUNT - depth)
    groups: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
    for parameter, rate in rates.items():
        groups[rate, 0.02 * (parameter.ndim > 1)].append(parameter.requires_grad_())
    return torch.optim.AdamW(
        [
            {"params": parameters, "lr": rate * learning_rate, "weight_decay": weight_decay}
            for (rate, weight_decay), parameters in groups.items()
        ],
        betas=(0.9, 0.99),
    )


def _build_export_specs(
    network: KernelNetwork, vit: Dinov2 | None, shape: tuple[int, int]
) -> list[ExportSpec]:
    """The graph names and input names below are stored in model files."""
    count, gray, specs = shape[0] // 8, torch.rand(1, 1, *shape), []
    grid = torch.rand(1, count, 2) * 2 - 1
    image = {
        "gray": gray,
        "positions": torch.rand(1, gray.numel() // 4, 2) - 0.5,
        "enlarged": torch.rand(1, 1, *get_upsampled_shape(shape)),
    }
    if vit:
        vit_input = torch.rand(1, 1, *[dinov2_weights.INPUT_SIZE_PX] * 2)
        image["tokens"] = vit.cpu().eval()(vit_input)
        is_external = vit not in network.children()
        specs.append(
            ExportSpec(
                "tokens",
                vit.forward,
                {"gray": vit_input},
                compute_intensive=True,
                uses_hub_weights=is_external,
            )
        )
    coarse, fine, points = network.encode_image(*image.values())
    maps = {"gray": gray, "coarse": coarse, "fine": fine}
    hints = network.sample_descriptors(gray, coarse, fine, grid, grid / 2)
    hint_inputs = {
        "hints": hints,
        "ab": 20 * torch.randn(1, count, 2),
        "surprise": torch.randn(1, count, 2),
        "variance": torch.rand(1, count, 1) + 0.1,
    }
    kernel_inputs = {
        "hints": network.build_kernel_features(hints),
        "points": network.build_kernel_features(points),
    }
    axes = dict.fromkeys((*maps, "enlarged"), (2, 3)) | dict.fromkeys(
        ("places", "positions", "points", *hint_inputs), (1,)
    )
    sampled_maps = maps | {"places": grid}
    return [
        ExportSpec("analyse", network.encode_image, image, axes, compute_intensive=True),
        ExportSpec(
            "describe", network.sample_descriptors, sampled_maps | {"positions": grid / 2}, axes
        ),
        ExportSpec("likely", network.sample_color_probabilities, sampled_maps, axes),
        ExportSpec("factor", network.build_kernel_features, {"points": points}, axes),
        ExportSpec(
            "relate", network.compute_kernel, kernel_inputs, dict.fromkeys(kernel_inputs, (3,))
        ),
        ExportSpec("weigh", network.predict_hint_parameters, hint_inputs, axes),
        *specs,
    ]
