"""The heads and the covariance function that every kernel network shares.

A point's descriptor holds, in order: prior ab (2), noise variance (1), log amplitudes
(KERNEL_COUNT), latent features (8), and one embedding for each kernel and for object affinity.
Only the first three numbers have a meaning outside this file.
"""

from abc import ABC, abstractmethod
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chromist.engines.kernel.gaussian_process import AB_UNIT, MAX_COMPETING_HINTS

KERNEL_COUNT = 3
_LATENT_DIM = 8
HEADER_DIM = 3 + KERNEL_COUNT + _LATENT_DIM
HINT_FEATURE_DIM, HINT_CONTEXT_DIM = HEADER_DIM + 11, 6
_MIN_NOISE_VARIANCE = 1e-3
_DISTANCE_EPSILON = 1e-3  # above float32's error in |p|^2 + |q|^2 - 2 p.q


def make_mlp(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for in_features, out_features in pairwise(widths):
        layers += [nn.Linear(in_features, out_features), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def zero_init(layer: nn.Module) -> nn.Module:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class KernelNetwork(nn.Module, ABC):
    """Encodes a gray image once, and gives the covariance of the colours of any two points.

    `embedding_dim` is the learned part of each embedding; x, y and gray are appended to it.
    """

    descriptor_head: nn.Sequential

    def __init__(self, embedding_dim: int) -> None:
        super().__init__()
        self.embedding_dim = embedding_dim
        self.descriptor_dim = HEADER_DIM + (KERNEL_COUNT + 1) * embedding_dim
        # Rows: the near, middle, far and object embeddings. Columns: position, gray.
        scales = torch.tensor([[14.0, 3.0], [3.0, 1.5], [0.5, 0.5], [3.0, 1.0]])
        self.log_scales = nn.Parameter(scales.log() / 4)

    @abstractmethod
    def extract_features(self, gray: Tensor, tokens: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Map `gray` (B, 1, H, W) in 0..1, sides multiples of 32, to maps at strides 4 and 2.

        A semantic network also takes DINOv2's patch `tokens` (B, 384, 16, 16).
        """

    @abstractmethod
    def predict_bin_logits(self, features: Tensor) -> Tensor:
        """Map point features (B, N, C) to logits (B, N, bins) over `AB_BIN_CENTERS`."""

    @abstractmethod
    def predict_hint_logits(self, hint_features: Tensor, context: Tensor) -> Tensor:
        """Map each hint's features and their mean over all hints to 4 logits: (B, N, 4)."""

    def encode_image(
        self, gray: Tensor, positions: Tensor, upsampled: Tensor, tokens: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the feature maps of `upsampled`, and descriptors (B, HW/4, D) of 2x2 cells."""
        coarse, fine = self.extract_features(upsampled, tokens)
        features = _sample_cell_features(gray, coarse, fine)
        return coarse, fine, self.compute_descriptors(features, positions)

    def sample_descriptors(
        self, gray: Tensor, coarse: Tensor, fine: Tensor, grid: Tensor, positions: Tensor
    ) -> Tensor:
        """Return the descriptors (B, N, D) of points.

        `grid` (B, N, 2) is x, y with the image's edges at -1 and 1. `positions` is the same in the
        true aspect ratio, in units of the square root of the image's area.
        """
        return self.compute_descriptors(sample_features(gray, coarse, fine, grid), positions)

    def sample_color_probabilities(
        self, gray: Tensor, coarse: Tensor, fine: Tensor, grid: Tensor
    ) -> Tensor:
        """Return the probability (B, N, bins) of each of `AB_BIN_CENTERS` at `grid`."""
        return self.predict_bin_logits(sample_features(gray, coarse, fine, grid)).softmax(-1)

    def compute_descriptors(self, features: Tensor, positions: Tensor) -> Tensor:
        sizes = [2, 1, KERNEL_COUNT, _LATENT_DIM] + [self.embedding_dim] * (KERNEL_COUNT + 1)
        outputs = self.descriptor_head(features).float().split(sizes, dim=-1)
        prior, noise_logit, log_amplitudes, latent_features, *embeddings = outputs
        gray = features[..., -1:].float() - 0.5
        noise_variance = (noise_logit.clamp(max=8) - 4).exp() + _MIN_NOISE_VARIANCE
        columns = [prior * AB_UNIT, noise_variance, log_amplitudes - 1, latent_features]
        for embedding, scales in zip(embeddings, (4 * self.log_scales).exp(), strict=True):
            columns += [embedding, positions * scales[0], gray * scales[1]]
        return torch.cat(columns, dim=-1)

    def get_covariance_mask(self) -> Tensor:
        """Return which outputs of `descriptor_head` are neither the prior nor object affinity's."""
        indices = torch.arange(self.descriptor_dim)
        return (indices >= 2) & (indices < self.descriptor_dim - self.embedding_dim)

    def build_kernel_features(self, descriptors: Tensor) -> Tensor:
        """Lay out descriptors (B, P, D) for `compute_kernel`, as (B, KERNEL_COUNT + 1, rows, P).

        With rows [p, |p|^2, 1], one product with [-2q, 1, |q|^2] gives all squared distances. The
        last row is the log amplitude, which object affinity ignores. The engine reads the object
        embedding from the last block, without its last three rows.
        """
        columns = descriptors.mT
        embeddings = columns[:, HEADER_DIM:].unflatten(1, (KERNEL_COUNT + 1, -1))
        squared_norms = embeddings.square().sum(2, keepdim=True)
        log_amplitudes = columns[:, 3 : 3 + KERNEL_COUNT + 1, None].clamp(max=4)
        rows = [embeddings, squared_norms, torch.ones_like(squared_norms), log_amplitudes]
        return torch.cat(rows, dim=2)

    def compute_kernel(self, hints: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return covariance and object affinity, each (B, N, P), between two sets of features.

        k(p, q) = sum over kernels of amp(p) amp(q) exp(-distance); affinity = 1 / (1 + distance^4).
        """
        sizes = [self.embedding_dim + 3, 1, 1, 1]
        embeddings, squared_norms, ones, log_amplitudes = hints.mT.split(sizes, dim=-1)
        left = torch.cat([-2 * embeddings, ones, squared_norms + _DISTANCE_EPSILON, 0 * ones], -1)
        # One product over all of `points`, because ONNX Runtime copies whatever is sliced.
        *squared_distances, object_term = (left @ points).clamp(min=1e-6).unbind(1)
        point_amplitudes = points.select(2, -1).exp()[:, :, None].unbind(1)
        near, middle, far = [
            (log_amplitude - squared_distance.sqrt()).exp() * point_amplitude
            for squared_distance, log_amplitude, point_amplitude in zip(
                squared_distances, log_amplitudes.unbind(1), point_amplitudes, strict=False
            )
        ]
        return near + middle + far, (1 + object_term * object_term).reciprocal()

    def predict_hint_parameters(
        self, hints: Tensor, ab: Tensor, loo_residual: Tensor, loo_variance: Tensor
    ) -> Tensor:
        """Return each hint's `HintParameters` as (B, N, 4).

        `loo_residual` (B, N, 2) and `loo_variance` (B, N, 1) are the error and the variance of
        predicting the hint from all the others.
        """
        prior, noise_variance, rest = hints[..., :HEADER_DIM].split([2, 1, HEADER_DIM - 3], dim=-1)
        vectors = [ab / AB_UNIT, (ab - prior) / AB_UNIT, loo_residual]
        log_norms = [(vector.square().sum(-1, keepdim=True) + 1e-2).log() / 2 for vector in vectors]
        log_residual, log_std = log_norms[2], loo_variance.log() / 2
        statistics = torch.cat(
            [*log_norms, noise_variance.log() / 2 + 2, log_std, log_residual - log_std], dim=-1
        )
        hint_features = torch.cat([prior / AB_UNIT, rest, *vectors, statistics], dim=-1)
        context = statistics.mean(1, keepdim=True).expand_as(statistics)
        logits = self.predict_hint_logits(hint_features, context).float()
        object_logit, noise_logit, competition_logit, gain_logit = logits.split(1, dim=-1)
        hint_count = torch.ones_like(noise_variance).sum(1, keepdim=True)
        sparsity = (1 - hint_count / MAX_COMPETING_HINTS).relu()
        competition = (18 * sparsity * (log_residual - 0.15).clamp(0.0, 1.5)).square()
        parameters = [
            (2 * (object_logit + log_residual) - 2).clamp(max=5).exp(),
            noise_variance * noise_logit.clamp(max=5).exp() + _MIN_NOISE_VARIANCE,
            competition * (1.5 * competition_logit.tanh()).exp(),
            (gain_logit - 2.3).clamp(max=2).exp(),
        ]
        return torch.cat(parameters, dim=-1)


def sample_features(gray: Tensor, coarse: Tensor, fine: Tensor, grid: Tensor) -> Tensor:
    """Sample the feature maps and `gray` bilinearly at `grid` (B, N, 2), giving (B, N, C)."""
    samples = [
        F.grid_sample(maps.float(), grid[:, None], padding_mode="border", align_corners=False)
        for maps in (coarse, fine, gray)
    ]
    return torch.cat(samples, dim=1)[:, :, 0].mT


def _sample_cell_features(gray: Tensor, coarse: Tensor, fine: Tensor) -> Tensor:
    """A faster `sample_features` for the centres of all 2x2 cells."""
    cell_gray = F.avg_pool2d(gray, 2)
    resized = [F.interpolate(maps, cell_gray.shape[2:], mode="bilinear") for maps in (coarse, fine)]
    return torch.cat([*resized, cell_gray], dim=1).flatten(2).mT
