"""The baseline of Iizuka et al. 2016, "Let there be Color!", with hints beside its gray input.

Its classification head is left out, because an image directory has no classes. Its global
branch has layer norms: on its tiny maps, the statistics of a small batch would be noise.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chromist.training.feedforward.base import FeedForwardNetwork, make_conv_stack, squash_ab


class Iizuka(FeedForwardNetwork):
    """The global branch sees the image resized to `global_side_px`, a multiple of 32."""

    def __init__(
        self, *, width: int = 64, global_side_px: int = 224, use_mask: bool = False
    ) -> None:
        super().__init__(use_mask=use_mask)
        w, self.global_side_px = width, global_side_px
        self.low = nn.Sequential(
            make_conv_stack(self.channel_count, w, 2 * w, stride=2),
            make_conv_stack(2 * w, 2 * w, 4 * w, stride=2),
            make_conv_stack(4 * w, 4 * w, 8 * w, stride=2),
        )
        self.middle = make_conv_stack(8 * w, 8 * w, 4 * w)
        self.global_branch = nn.Sequential(
            make_conv_stack(8 * w, 8 * w, 8 * w, stride=2, batch_norm=False),
            make_conv_stack(8 * w, 8 * w, 8 * w, stride=2, batch_norm=False),
            nn.Flatten(),
            nn.Linear(8 * w * (global_side_px // 32) ** 2, 16 * w),
            nn.ReLU(),
            nn.Linear(16 * w, 8 * w),
            nn.ReLU(),
            nn.Linear(8 * w, 4 * w),
            nn.ReLU(),
        )
        self.fusion = nn.Sequential(nn.Conv2d(8 * w, 4 * w, 1), nn.ReLU())
        self.colorizer = nn.Sequential(
            make_conv_stack(4 * w, 2 * w),
            nn.Upsample(scale_factor=2),
            make_conv_stack(2 * w, w, w),
            nn.Upsample(scale_factor=2),
            make_conv_stack(w, w // 2),
            nn.Conv2d(w // 2, 2, 3, padding=1),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = self.select_channels(inputs)
        local_features = self.middle(self.low(inputs))
        resized = F.interpolate(inputs, (self.global_side_px,) * 2, mode="bilinear")
        # The shared layers can keep only one set of statistics, that of the full-size image.
        self.low.eval()
        try:
            global_vector = self.global_branch(self.low(resized))
        finally:
            self.low.train(self.training)
        global_features = global_vector[..., None, None].expand_as(local_features)
        raw = self.colorizer(self.fusion(torch.cat([local_features, global_features], dim=1)))
        return F.interpolate(squash_ab(raw), scale_factor=2, mode="bilinear")
