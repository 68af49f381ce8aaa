import pytest
import torch

from chromist import ChromistError
from chromist.models.archive import find_model
from chromist.training.covariance_tuning import (
    Points,
    compute_regression_loss,
    tune_covariance,
    write_tuned_model,
)
from chromist.training.kernel.compact_network import CompactKernelNetwork
from chromist.training.kernel.sampling import QUERY_COUNT


def test_tuning_lowers_the_error_and_keeps_prior_and_object_affinity():
    torch.manual_seed(0)
    network = CompactKernelNetwork(pretrained=False, semantic=True).eval()
    features = torch.randn(2, QUERY_COUNT, network.descriptor_head[0].in_features)
    positions = torch.rand(2, QUERY_COUNT, 2) - 0.5
    points = Points(features, positions, 20 * (6 * positions).sin())

    @torch.no_grad()
    def evaluate_network():
        descriptors = network.compute_descriptors(features, positions)
        kernel_features = network.build_kernel_features(descriptors[:, :50])
        _, affinity = network.compute_kernel(kernel_features, kernel_features)
        return descriptors[..., :2], affinity, compute_regression_loss(network, points, 60)

    prior, affinity, loss = evaluate_network()
    tune_covariance(network, points, step_count=8)
    tuned_prior, tuned_affinity, tuned_loss = evaluate_network()
    assert torch.equal(tuned_prior, prior)
    assert torch.equal(tuned_affinity, affinity)
    assert tuned_loss < loss


def test_model_of_another_engine_is_rejected(tmp_path):
    with pytest.raises(ChromistError, match="not for 'semantic'"):
        write_tuned_model("kernel", tmp_path / "out.chromist", [tmp_path])


def test_input_model_is_not_replaced(tmp_path):
    with pytest.raises(ChromistError, match="is an input"):
        write_tuned_model("semantic", find_model("semantic"), [tmp_path])


def test_photo_is_not_replaced_by_a_model(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(b"original")
    with pytest.raises(ChromistError, match=r"suffix must be \.chromist"):
        write_tuned_model("semantic", tmp_path / "photo.jpg", [tmp_path])
    assert (tmp_path / "photo.jpg").read_bytes() == b"original"
