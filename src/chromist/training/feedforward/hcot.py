"""HCoTnet, section 3 of the paper: a U-shaped transformer on 4x4 patches."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chromist.training.feedforward.base import AB_SCALE, FeedForwardNetwork
from chromist.training.feedforward.transformer import (
    Attention,
    TransformerLayer,
    image_to_tokens,
    tokens_to_image,
)

PATCH_PX = 4
_LEVELS = (0, 1, 2, 1, 0)  # of the five blocks: two to encode, the bottleneck, two to decode

LevelValues = tuple[int, int, int]


class HCoTnet(FeedForwardNetwork):
    """The defaults are the paper's. Each triple runs from the finest level to the bottleneck.

    The paper leaves open the size of the stem's and the CPE's kernels (here 3x3) and the number
    of heads (here one for each 32 channels).
    """

    def __init__(
        self,
        *,
        widths: LevelValues = (64, 256, 1024),
        layer_counts: LevelValues = (3, 3, 3),
        key_strides: LevelValues = (1, 1, 1),
        head_width: int = 32,
        use_mask: bool = False,
    ) -> None:
        super().__init__(use_mask=use_mask)
        self.stem = nn.Conv2d(self.channel_count, widths[0] // PATCH_PX**2, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                *(
                    TransformerLayer(widths[i], head_width=head_width, key_stride=key_strides[i])
                    for _ in range(layer_counts[i])
                )
            )
            for i in _LEVELS
        )
        width_pairs = list(pairwise(widths))
        self.down = nn.ModuleList(
            nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in width_pairs
        )
        # A pixel shuffle quarters the width. Only presets with another ratio need a layer here.
        self.widen = nn.ModuleList(
            nn.Identity() if coarse == 4 * fine else nn.Linear(coarse, 4 * fine)
            for fine, coarse in width_pairs
        )
        self.projection = nn.Conv2d(widths[0], 2 * PATCH_PX**2, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        tokens, skips = self.embed_patches(inputs), []
        for level in (0, 1):
            skips.append(self.encode_level(level, tokens))
            tokens = self.downsample_tokens(level, skips[level])
        tokens = self.blocks[2](tokens)
        for level in (1, 0):
            tokens = self.decode_level(level, skips[level], self.upsample_tokens(level, tokens))
        return self.project_tokens(tokens)

    def embed_patches(self, inputs: Tensor) -> Tensor:
        """Section 3.1: a convolution, then each 4x4 patch becomes one token."""
        return image_to_tokens(F.pixel_unshuffle(self.stem(self.select_channels(inputs)), PATCH_PX))

    def encode_level(self, level: int, tokens: Tensor) -> Tensor:
        """HCoTnet eq. 4: X(i) = f(X(i-1)), where f is the level's block of layers."""
        encoded: Tensor = self.blocks[level](tokens)
        return encoded

    def downsample_tokens(self, level: int, tokens: Tensor) -> Tensor:
        """HCoTnet eq. 5: a 2x2 convolution of stride 2."""
        return image_to_tokens(self.down[level](tokens_to_image(tokens)))

    def upsample_tokens(self, level: int, tokens: Tensor) -> Tensor:
        """HCoTnet eq. 6: a pixel shuffle by 2."""
        return image_to_tokens(F.pixel_shuffle(tokens_to_image(self.widen[level](tokens)), 2))

    def decode_level(self, level: int, skip: Tensor, tokens: Tensor) -> Tensor:
        """HCoTnet eq. 7: Y(i-1) = g(X(i-1) + Y(i))."""
        decoded: Tensor = self.blocks[-1 - level](skip + tokens)
        return decoded

    def project_tokens(self, tokens: Tensor) -> Tensor:
        """Section 3.5: each token gives the ab of its 4x4 pixels."""
        return AB_SCALE * F.pixel_shuffle(self.projection(tokens_to_image(tokens)), PATCH_PX)

    def compute_attention_maps(self, inputs: Tensor, position: Tensor) -> tuple[Tensor, ...]:
        """For each of the five blocks, the attention of its layers: (B, layers, H, W)."""
        maps: dict[nn.Module, Tensor] = {}

        def record_weights(module: Attention, inputs: tuple[Tensor]) -> None:
            maps[module] = module.compute_weights(inputs[0], position)

        blocks = [[m for m in b.modules() if isinstance(m, Attention)] for b in self.blocks]
        hooks = [
            module.register_forward_pre_hook(record_weights) for block in blocks for module in block
        ]
        try:
            HCoTnet.forward(self, inputs)  # export puts this method in place of `forward`
        finally:
            for hook in hooks:
                hook.remove()
        return tuple(torch.cat([maps[module] for module in block], dim=1) for block in blocks)
