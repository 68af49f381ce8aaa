"""The feed-forward networks' base class, convolution stack and output activation."""

from itertools import pairwise

from torch import Tensor, nn

AB_SCALE = 16.0  # a network's output of 1, in CIELAB units
_AB_RANGE = 110.0


class FeedForwardNetwork(nn.Module):
    """Maps `build_network_input`'s planes, batched as (B, 4, H, W), to ab (B, 2, H, W).

    H and W are multiples of 32. Without `use_mask` the network gets only L and ab, as in the
    HCoTnet paper, and cannot tell a gray hint from no hint.
    """

    def __init__(self, *, use_mask: bool) -> None:
        super().__init__()
        self.channel_count = 4 if use_mask else 3

    def select_channels(self, inputs: Tensor) -> Tensor:
        return inputs[:, : self.channel_count]


def make_conv_stack(*widths: int, stride: int = 1, batch_norm: bool = True) -> nn.Sequential:
    """3x3 convolutions, each with a batch or layer norm and ReLU. The first has the `stride`."""
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise(widths):
        conv = nn.Conv2d(
            in_channels, out_channels, 3, 1 if layers else stride, padding=1, bias=False
        )
        norm = nn.BatchNorm2d(out_channels) if batch_norm else nn.GroupNorm(1, out_channels)
        layers += [conv, norm, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def squash_ab(raw: Tensor) -> Tensor:
    """A tanh over the range of sRGB's ab, with a slope of AB_SCALE at gray."""
    return _AB_RANGE * (raw * (AB_SCALE / _AB_RANGE)).tanh()
