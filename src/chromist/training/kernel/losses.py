"""The kernel networks' loss, differentiated through the Gaussian-process solve."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chromist.engines.kernel.ab_bins import AB_BIN_LEVELS
from chromist.engines.kernel.gaussian_process import (
    AB_UNIT,
    MAX_COMPETING_HINTS,
    HintParameters,
    apply_hint_competition,
    compute_loo_residuals,
    solve_dual_weights,
)
from chromist.training.kernel.dinov2 import Dinov2
from chromist.training.kernel.network import KernelNetwork, sample_features
from chromist.training.kernel.sampling import CLICK_COUNT, QUERY_COUNT

_LOSS_WEIGHTS = {
    "prior": 0.8,
    "distribution": 1.2,
    "pair_affinity": 14.0,
    "click_affinity": 4.0,
    "leakage": 0.8,
    "single_click_coverage": 2.0,
    "coverage": 1.6,
    "purity": 1.2,
    "hinted_error": 3.0,
    "token_drift": 1.5,
}
_QUERIES, _UNIFORM_QUERIES = slice(-QUERY_COUNT, None), slice(-QUERY_COUNT, 512 - QUERY_COUNT)
_CLICK_ERROR_WEIGHT = 0.02
_TARGET_COVERAGE = 0.8
_VISIBLE_AB, _IMPURE_AB = 4.0, 8.0


class KernelLoss(nn.Module):
    """Maps a batch from `sample_batch` to its loss.

    `vit` gives a semantic network its tokens. If it is being fine-tuned, its tokens are held near
    those of `frozen_vit`, because they also match reference images.
    """

    def __init__(
        self, network: KernelNetwork, vit: Dinov2 | None, frozen_vit: Dinov2 | None
    ) -> None:
        super().__init__()
        self.network, self.vit, self.frozen_vit = network, vit, frozen_vit

    def encode_points(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return the features (B, P, C) and positions (B, P, 2) of the points, and any tokens."""
        gray = batch["gray"]
        size = gray.new_tensor([gray.shape[3], gray.shape[2]])
        centered = batch["pixels"] + 0.5 - size / 2
        inputs = F.interpolate(gray, batch["input_shape"].tolist(), mode="bicubic")
        tokens = self.vit(batch["vit_input"]) if self.vit else None
        coarse, fine = self.network.extract_features(
            inputs.contiguous(memory_format=torch.channels_last), tokens
        )
        with torch.autocast(gray.device.type, enabled=False):
            features = sample_features(gray, coarse, fine, 2 * centered / size)
        return features, centered / size.prod().sqrt(), tokens

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        features, positions, tokens = self.encode_points(batch)
        target_tokens = self.frozen_vit(batch["vit_input"]) if self.frozen_vit else None
        with torch.autocast(features.device.type, enabled=False):
            descriptors = self.network.compute_descriptors(features, positions)
            terms = self._compute_terms(descriptors, batch)
            logits = self.network.predict_bin_logits(features[:, _UNIFORM_QUERIES]).flatten(0, 1)
            soft_bins = _encode_soft_bins(batch["ab"][:, _UNIFORM_QUERIES])
            terms["distribution"] = F.cross_entropy(logits, soft_bins)
            if tokens is not None and target_tokens is not None:
                similarity = F.cosine_similarity(tokens.float(), target_tokens.float())
                terms["token_drift"] = 1 - similarity.mean()
            return torch.stack([_LOSS_WEIGHTS[name] * term for name, term in terms.items()]).sum()

    def _compute_terms(self, descriptors: Tensor, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        ab, masks, prior = batch["ab"], batch["click_masks"], descriptors[..., :2]
        hint_counts: list[int] = batch["hint_counts"].tolist()
        features = self.network.build_kernel_features(descriptors)
        covariance, affinity = self.network.compute_kernel(
            features[..., : hint_counts[-1]], features
        )
        is_clicked = (masks.amax(-1) > 0).float()

        def solve_hints(count: int, *, recolor: bool = True) -> tuple[Tensor, Tensor]:
            """Return the change of ab given the first `count` hints, and the target ab."""
            click_count = min(count, CLICK_COUNT) * recolor
            target = ab + masks[:, :click_count].mT @ batch["color_shift"][:, :click_count]
            hint_ab = (target + batch["noise"])[:, :count]
            rows = covariance[:, :count], affinity[:, :count]
            return propagate_hints(self.network, descriptors, hint_ab, *rows), target

        queries = features[..., _QUERIES]
        anchors = queries.take_along_dim(batch["anchors"][:, None, None], dim=-1)
        pair_affinity = self.network.compute_kernel(anchors, queries)[1]
        pair_errors = _compute_cross_entropy(pair_affinity, batch["pair_labels"])
        click_errors = _compute_cross_entropy(
            affinity[:, :CLICK_COUNT, _QUERIES], masks[..., _QUERIES]
        )
        single_change, joint_change = solve_hints(1)[0], solve_hints(CLICK_COUNT)[0]
        negative_weight = batch["negative_weight"]
        unclicked_weight = is_clicked[:, -1:] * negative_weight * (masks.sum(1) == 0)
        terms = {
            "prior": compute_log_mse((prior - ab).square().sum(-1)[:, _QUERIES].mean(-1)),
            "pair_affinity": _average_per_image(
                batch["pair_weights"].flatten(1), pair_errors.flatten(1)
            ),
            "click_affinity": _average_per_image(is_clicked, click_errors.mean(-1), epsilon=0.5),
            "leakage": _compute_leakage_loss(single_change, negative_weight)
            + _compute_leakage_loss(joint_change, unclicked_weight),
            "single_click_coverage": _compute_coverage_loss(single_change, masks[:, 0]),
            "purity": _compute_purity_loss(joint_change, is_clicked[:, 1:2, None] * masks),
        }
        hinted_errors, recolor_count = [], int(batch["recolor_count"])
        for index, count in enumerate(hint_counts):
            change, target = solve_hints(count, recolor=index < recolor_count)
            if index == 0:
                terms["coverage"] = _compute_coverage_loss(change, masks[:, 0])
            errors = (prior + change - target).square().sum(-1)
            click_error = (errors[:, :CLICK_COUNT] * is_clicked)[:, :count].sum(-1)
            error = errors[:, _QUERIES].mean(-1) + _CLICK_ERROR_WEIGHT * click_error
            hinted_errors.append(compute_log_mse(error))
        return terms | {"hinted_error": torch.stack(hinted_errors).sum()}


def propagate_hints(
    network: KernelNetwork, descriptors: Tensor, ab: Tensor, covariance: Tensor, affinity: Tensor
) -> Tensor:
    """Return the change of ab (B, P, 2) at P points, of which the first N have the hints `ab`."""
    count = ab.shape[1]
    hints, prior = descriptors[:, :count], descriptors[..., :2] / AB_UNIT
    gram = covariance[..., :count]
    residuals = (ab - hints[..., :2]) / AB_UNIT
    with torch.no_grad():
        factor = _factorize_cholesky(gram + torch.diag_embed(hints[..., 2]))
        identity = torch.eye(count, device=ab.device)
        inverse_factor = torch.linalg.solve_triangular(factor, identity, upper=False)
        loo_statistics = compute_loo_residuals(inverse_factor.mT @ inverse_factor, residuals)
    predicted = network.predict_hint_parameters(hints, ab, *loo_statistics)
    parameters = HintParameters(*predicted.split(1, dim=-1))
    noisy_gram = gram + torch.diag_embed(parameters.noise_variance[..., 0])
    rhs = torch.cat([residuals, prior[:, :count]], dim=-1)
    kernel_weights, object_weights, gain = solve_dual_weights(
        noisy_gram, affinity[..., :count], parameters, rhs, solve_implicit
    )
    change = kernel_weights.mT @ covariance + object_weights.mT @ affinity + gain * prior.mT
    if count < MAX_COMPETING_HINTS:
        change = apply_hint_competition(change, affinity, parameters.competition_weight, residuals)
    return AB_UNIT * change.mT


def solve_implicit(matrix: Tensor, rhs: Tensor) -> Tensor:
    """Return matrix^-1 rhs, differentiated implicitly, which is far cheaper than through Cholesky.

    For x = A^-1 b held fixed, x + A^-1 (b - A x) has the value x and the gradient of A^-1 b.
    """
    factor = _factorize_cholesky(matrix.detach())

    def apply_inverse(values: Tensor) -> Tensor:
        intermediate = torch.linalg.solve_triangular(factor, values, upper=False)
        result: Tensor = torch.linalg.solve_triangular(factor.mT, intermediate, upper=True)
        return result

    solution = apply_inverse(rhs.detach())
    return solution + apply_inverse(rhs - matrix @ solution)


def _factorize_cholesky(matrix: Tensor) -> Tensor:
    """A failure gives NaN and not an exception; the trainer skips such a step."""
    factor, error_code = torch.linalg.cholesky_ex(matrix)
    return torch.where(error_code[:, None, None] > 0, torch.nan, factor)


def _encode_soft_bins(ab: Tensor) -> Tensor:
    """Distribute each colour (..., 2) bilinearly over its four bins: (N, bins)."""
    levels = ab.new_tensor(AB_BIN_LEVELS)
    ramps = ((ab.reshape(-1, 2, 1) - levels[:-1]) / levels.diff()).clamp(0, 1)
    a, b = (F.pad(ramps, (1, 0), value=1) - F.pad(ramps, (0, 1))).unbind(1)
    return (a[:, :, None] * b[:, None]).flatten(1)


def _compute_cross_entropy(affinity: Tensor, target: Tensor) -> Tensor:
    """Unlike PyTorch's own, this passes NaN on and does not assert."""
    affinity = affinity.clamp(1e-5, 1 - 1e-5)
    return -(target * affinity.log() + (1 - target) * (-affinity).log1p())


def compute_log_mse(squared_error: Tensor) -> Tensor:
    """The logarithm weights all images equally, as mean PSNR does."""
    return (squared_error / 2 + 1).log().mean()


def _compute_coverage_loss(change: Tensor, mask: Tensor) -> Tensor:
    """Penalize a `change` (B, P, 2) on the clicked object that is smaller than at the click.

    Squared error alone would give an uncertain sleeve half of the colour.
    """
    click_change = change[:, :1].detach()
    fraction = change @ click_change.mT / (click_change @ click_change.mT + _VISIBLE_AB**2)
    return _average_per_image(mask, (_TARGET_COVERAGE - fraction[..., 0]).relu())


def _compute_leakage_loss(change: Tensor, weights: Tensor) -> Tensor:
    """Penalize any visible change on other objects. Squared error barely sees a faint tint."""
    return _average_per_image(weights, (change.square().sum(-1) / _VISIBLE_AB**2).log1p())


def _compute_purity_loss(change: Tensor, masks: Tensor) -> Tensor:
    """Penalize each clicked object's (B, CLICK_COUNT, P) deviation from its click's change."""
    deviation = change[:, None] - change[:, :CLICK_COUNT, None].detach()
    return _average_per_image(masks, (deviation.square().sum(-1) / _IMPURE_AB**2).log1p())


def _average_per_image(weights: Tensor, values: Tensor, *, epsilon: float = 2) -> Tensor:
    """Average each image's weighted mean, however small its region; it is 0 without one."""
    return ((weights * values).sum(-1) / (weights.sum(-1) + epsilon)).mean()
