"""The U-Net baseline (Ronneberger et al. 2015), with two scales as in HCoTnet section 4.1.3."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chromist.training.feedforward.base import AB_SCALE, FeedForwardNetwork, make_conv_stack


class UNet(FeedForwardNetwork):
    def __init__(self, *, width: int = 64, use_mask: bool = False) -> None:
        super().__init__(use_mask=use_mask)
        in_widths, widths = (self.channel_count, width, 2 * width), (width, 2 * width, 4 * width)
        self.encoder = nn.ModuleList(map(make_conv_stack, in_widths, widths, widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, stride=2) for w in widths[:2])
        self.decoder = nn.ModuleList(make_conv_stack(2 * w, w, w) for w in widths[:2])
        self.projection = nn.Conv2d(width, 2, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        features, skips = self.encoder[0](self.select_channels(inputs)), []
        for level in (1, 2):
            skips.append(features)
            features = self.encoder[level](F.max_pool2d(features, 2))
        for level in (1, 0):
            features = self.decoder[level](torch.cat([skips[level], self.up[level](features)], 1))
        ab: Tensor = self.projection(features)
        return AB_SCALE * ab
