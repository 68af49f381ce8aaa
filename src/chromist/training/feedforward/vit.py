"""The plain ViT baseline (Dosovitskiy et al. 2021), its tokens projected to ab."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chromist.training.feedforward.base import AB_SCALE, FeedForwardNetwork
from chromist.training.feedforward.transformer import (
    TransformerLayer,
    image_to_tokens,
    tokens_to_image,
)

_PATCH_PX = 16


class ViT(FeedForwardNetwork):
    """The defaults are ViT-Base. Positions are sines and cosines, which fit any size of crop."""

    def __init__(self, *, width: int = 768, layer_count: int = 12, use_mask: bool = False) -> None:
        super().__init__(use_mask=use_mask)
        self.patches = nn.Conv2d(self.channel_count, width, _PATCH_PX, stride=_PATCH_PX)
        self.encoder = nn.Sequential(
            *(TransformerLayer(width, head_width=64, positional=False) for _ in range(layer_count)),
            nn.LayerNorm(width),
            nn.Linear(width, 2 * _PATCH_PX**2),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = image_to_tokens(self.patches(self.select_channels(inputs)))
        ab = self.encoder(tokens + _encode_positions(tokens))
        return AB_SCALE * F.pixel_shuffle(tokens_to_image(ab), _PATCH_PX)


def _encode_positions(tokens: Tensor) -> Tensor:
    _, row_count, column_count, width = tokens.shape
    frequencies = 100 ** -torch.linspace(0, 1, width // 4, device=tokens.device)
    ys, xs = (torch.arange(count, device=tokens.device) for count in (row_count, column_count))
    angles = torch.cat(
        [axis[..., None] * frequencies for axis in torch.meshgrid(ys, xs, indexing="ij")], -1
    )
    return torch.cat([angles.sin(), angles.cos()], dim=-1)
