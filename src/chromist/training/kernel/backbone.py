"""The MobileNetV3 backbone of the kernel networks."""

from itertools import pairwise

import timm
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from chromist.training.log_suppression import silence_logger

BACKBONE_NAME = "mobilenetv3_large_100.ra_in1k"
BACKBONE_CHANNELS = (16, 24, 40, 112, 960)  # strides 2 to 32
GRAY_MEAN, GRAY_STD = 0.45, 0.225


def create_backbone(*, pretrained: bool) -> nn.Module:
    """Create a frozen one-channel MobileNetV3 that returns its features at strides 2 to 32."""
    # timm warns that it omits the classifier's weights.
    with silence_logger("timm.models._builder"):
        backbone = timm.create_model(BACKBONE_NAME, pretrained, in_chans=1, features_only=True)
    return backbone.eval().requires_grad_(False)


def fold_batch_norms(module: nn.Module) -> None:
    """Merge each batch norm into the convolution before it. In timm it may hold the activation."""
    for (conv_name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
            setattr(module, norm_name, getattr(norm, "act", nn.Identity()))
    for child in module.children():
        fold_batch_norms(child)
