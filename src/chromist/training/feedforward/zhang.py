"""The baseline of Zhang et al. 2017, with its local hints and its global histogram hint.

Its branch that suggests colours is left out; it does not change the result.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from chromist.engines.feedforward_input import HISTOGRAM_SIZE
from chromist.training.feedforward.base import FeedForwardNetwork, squash_ab


def _make_stage(*widths: int, dilation: int = 1) -> nn.Sequential:
    """3x3 convolutions with ReLU, and one batch norm at the end."""
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise(widths):
        conv = nn.Conv2d(in_channels, out_channels, 3, padding=dilation, dilation=dilation)
        nn.init.kaiming_normal_(conv.weight)  # with the default, activations would vanish
        layers += [conv, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.BatchNorm2d(widths[-1]))


class _SkipConnection(nn.Module):
    """Doubles the coarse features and adds a shortcut from the encoder."""

    def __init__(self, coarse: int, fine: int, out_channels: int) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(coarse, out_channels, 4, stride=2, padding=1)
        self.shortcut = nn.Conv2d(fine, out_channels, 3, padding=1)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return torch.relu(self.up(coarse) + self.shortcut(fine))


class Zhang(FeedForwardNetwork):
    """Stages are numbered as in its paper, conv1 to conv10."""

    def __init__(self, *, width: int = 64) -> None:
        super().__init__(use_mask=True)
        w = width
        self.conv1 = _make_stage(self.channel_count, w, w)
        self.conv2 = _make_stage(w, 2 * w, 2 * w)
        self.conv3 = _make_stage(2 * w, 4 * w, 4 * w, 4 * w)
        self.conv4 = _make_stage(4 * w, 8 * w, 8 * w, 8 * w)
        self.conv5to7 = nn.Sequential(*(_make_stage(*[8 * w] * 4, dilation=d) for d in (2, 2, 1)))
        self.join8, self.conv8 = (
            _SkipConnection(8 * w, 4 * w, 4 * w),
            _make_stage(4 * w, 4 * w, 4 * w),
        )
        self.join9, self.conv9 = _SkipConnection(4 * w, 2 * w, 2 * w), _make_stage(2 * w, 2 * w)
        self.join10 = _SkipConnection(2 * w, w, 2 * w)
        self.conv10 = nn.Sequential(
            nn.Conv2d(2 * w, 2 * w, 3, padding=1), nn.LeakyReLU(0.2), nn.Conv2d(2 * w, 2, 1)
        )
        self.global_hint = nn.Sequential()
        for in_channels, out_channels in pairwise([HISTOGRAM_SIZE, *[8 * w] * 4]):
            linear = nn.Linear(in_channels, out_channels)
            nn.init.kaiming_normal_(linear.weight)
            self.global_hint.extend([linear, nn.ReLU()])

    def forward(self, inputs: Tensor, histogram: Tensor) -> Tensor:
        """`histogram` (B, HISTOGRAM_SIZE) is from `build_histogram_hint`."""
        features1 = self.conv1(inputs)
        features2 = self.conv2(features1[..., ::2, ::2])
        features3 = self.conv3(features2[..., ::2, ::2])
        features4 = (
            self.conv4(features3[..., ::2, ::2]) + self.global_hint(histogram)[..., None, None]
        )
        features = self.conv8(self.join8(self.conv5to7(features4), features3))
        features = self.conv9(self.join9(features, features2))
        raw = self.conv10(self.join10(features, features1))
        return squash_ab(raw)
