import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from chromist.engines.feedforward_input import HISTOGRAM_SIZE
from chromist.training.feedforward.hcot import HCoTnet
from chromist.training.feedforward.spec import PRESETS, build_feedforward_spec
from chromist.training.feedforward.transformer import Attention, TransformerLayer
from chromist.training.kernel.compact_network import CompactKernelNetwork
from chromist.training.kernel.losses import solve_implicit
from chromist.training.muon import Muon


def test_paper_preset_has_published_shapes_at_every_stage():
    with torch.device("meta"):
        network, inputs = PRESETS["hcot"]["paper"](), torch.empty(1, 4, 256, 256)
    stages = [network.stem, *network.down, *network.blocks, network.projection]
    shapes = []
    for stage in stages:
        stage.register_forward_hook(lambda _, i, o: shapes.append((i[0].shape[1:], o.shape[1:])))
    assert network(inputs).shape == (1, 2, 256, 256)
    fine, middle, coarse = (64, 64, 64), (32, 32, 256), (16, 16, 1024)  # rows, columns, width
    assert shapes == [
        ((3, 256, 256), (4, 256, 256)),
        (fine, fine),
        ((64, 64, 64), (256, 32, 32)),
        (middle, middle),
        ((256, 32, 32), (1024, 16, 16)),
        (coarse, coarse),
        (middle, middle),
        (fine, fine),
        ((64, 64, 64), (32, 64, 64)),
    ]
    assert [len(block) for block in network.blocks] == [3] * 5
    assert sum(weight.numel() for weight in network.parameters()) == 43_994_640


def test_paper_preset_uses_published_optimizer_and_hint_fraction():
    with torch.device("meta"):
        spec = build_feedforward_spec("hcot", "paper", None)
    assert (spec.use_constant_adam, spec.learning_rate) == (True, 4e-5)
    assert (spec.sample_batch.hint_fraction, spec.sample_batch.is_progressive) == (0.005, False)


@given(st.integers(0, 99), st.integers(1, 3), st.integers(1, 4), st.integers(1, 4))
@torch.no_grad()
def test_attention_matches_reference_implementation_of_equation_3(seed, heads, rows, columns):
    torch.manual_seed(seed)
    attention, tokens = Attention(8 * heads, head_width=8), torch.randn(1, rows, columns, 8 * heads)
    flat = 3 * tokens.reshape(rows * columns, -1)
    parts = attention.query(flat), *attention.key_value(flat).chunk(2, dim=1)
    mixed, softmaxes = [], []
    for head in range(heads):
        q, k, v = (part[:, 8 * head : 8 * head + 8].numpy() for part in parts)
        scores = np.exp(q @ k.T / np.sqrt(8))
        softmaxes.append(scores / scores.sum(axis=1, keepdims=True))
        mixed.append(softmaxes[-1] @ v)
    expected = attention.out(torch.tensor(np.hstack(mixed), dtype=torch.float32))
    np.testing.assert_allclose(attention(3 * tokens).reshape(flat.shape), expected, atol=1e-4)
    top_right = attention.compute_weights(3 * tokens, torch.tensor([0.99, 0.0]))
    np.testing.assert_allclose(top_right.flatten(), np.mean(softmaxes, 0)[columns - 1], atol=1e-5)


@torch.no_grad()
def test_transformer_layer_matches_equations_1_and_2():
    torch.manual_seed(0)
    layer, x = TransformerLayer(16, head_width=8), torch.randn(2, 3, 5, 16)
    x1 = layer.attention(layer.attention_norm(x)) + x
    cpe = layer.cpe(x1.movedim(3, 1)).movedim(1, 3)
    torch.testing.assert_close(layer(x), layer.mlp(layer.mlp_norm(x1)) + cpe + x1)
    assert layer.cpe.groups == 16


def test_receptive_field_spans_the_input():
    torch.manual_seed(0)
    inputs = torch.zeros(1, 4, 32, 512, requires_grad=True)
    HCoTnet(widths=(32, 32, 32), layer_counts=(1, 1, 1))(inputs)[..., -1, -1].sum().backward()
    assert inputs.grad[0, 1:3, 0, 0].abs().min() > 0


@pytest.mark.parametrize("name", ["unet", "iizuka", "zhang", "vit"])
def test_baseline_paper_preset_has_published_parameter_count(name):
    with torch.device("meta"):
        network = PRESETS[name]["paper"]()
        extras = [torch.empty(2, HISTOGRAM_SIZE)] if name == "zhang" else []
        assert network(torch.empty(2, 4, 256, 256), *extras).shape == (2, 2, 256, 256)
    millions = {"unet": 1.9, "iizuka": 44, "zhang": 35, "vit": 86}[name]
    assert sum(w.numel() for w in network.parameters()) == pytest.approx(millions * 1e6, rel=0.05)


@torch.no_grad()
def test_kernel_matrix_is_symmetric_positive_definite():
    torch.manual_seed(0)
    network, gray, grid = (
        CompactKernelNetwork(pretrained=False, semantic=False),
        torch.rand(1, 1, 64, 64),
        torch.rand(1, 40, 2),
    )
    features = network.build_kernel_features(
        network.sample_descriptors(gray, *network.extract_features(gray), grid, grid / 2)
    )
    [covariance], [affinity] = network.compute_kernel(features, features)
    torch.testing.assert_close(covariance, covariance.T, atol=1e-3, rtol=0)
    assert torch.linalg.eigvalsh(covariance).min() > 0
    torch.testing.assert_close(affinity.diagonal(), torch.ones(40), atol=1e-4, rtol=0)


def test_implicit_solve_passes_gradcheck():
    torch.manual_seed(0)
    root, rhs = (torch.randn(1, 5, n, dtype=torch.float64, requires_grad=True) for n in (5, 2))
    assert torch.autograd.gradcheck(
        lambda r, b: solve_implicit(r @ r.mT + torch.eye(5), b), (root, rhs)
    )


def test_muon_update_has_nearly_equal_singular_values():
    torch.manual_seed(0)
    weight = torch.zeros(16, 8, 2, 2, requires_grad=True)
    weight.grad = torch.randn(weight.shape) * torch.logspace(0, -1.5, 16)[:, None, None, None]
    Muon([weight], lr=1, weight_decay=0).step()
    singular_values = torch.linalg.svdvals(weight.flatten(1))
    assert singular_values.max() < 2 * singular_values.min()
    assert (weight * weight.grad).sum() < 0


def test_relative_muon_update_is_proportional_to_row_norm():
    torch.manual_seed(0)
    before = torch.randn(8, 16) * torch.logspace(0, -3, 8)[:, None]
    weight = before.clone().requires_grad_()
    weight.grad = torch.randn(weight.shape)
    Muon([weight], lr=0.01, weight_decay=0, relative=True).step()
    relative_steps = (weight - before).norm(dim=1) / before.norm(dim=1)
    assert 0 < relative_steps.max() < 2 * relative_steps.min()
