import json
import shutil

import lpips
import numpy as np
import pytest
import timm
import torch
from helpers import assert_rejected, run_command
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio

from chromist import ChromistError
from chromist.evaluation.conditions import EvaluationCondition, parse_conditions
from chromist.evaluation.lpips import Lpips
from chromist.evaluation.metrics import compute_psnr, compute_ssim


def test_psnr_and_ssim_rank_results_as_expected(colour, gray):
    gray_rgb = np.dstack([gray] * 3)
    assert compute_psnr(gray_rgb, colour) == pytest.approx(
        peak_signal_noise_ratio(colour, gray_rgb), abs=1e-3
    )
    assert compute_psnr(colour, colour) == 50
    assert (
        compute_ssim(colour, colour)
        == 1
        > compute_ssim(gray_rgb, colour)
        > compute_ssim(gray_rgb[::-1], colour)
    )


def test_conditions_are_the_product_of_counts_fractions_and_sizes():
    conditions = parse_conditions(hints="10, 0.5%", wrong="0,10%", sizes="256,512")
    assert len(conditions) == 8
    assert {
        EvaluationCondition(256, 0, 328),
        EvaluationCondition(512, 0.1, 1311),
        EvaluationCondition(512, 0, 10),
    } <= set(conditions)


@pytest.mark.parametrize(
    "override",
    [
        {"hints": "-1"},
        {"hints": "0.5"},
        {"hints": "101%"},
        {"hints": "70000"},
        {"wrong": "0.1"},
        {"wrong": "nan%"},
        {"sizes": "9999"},
    ],
)
def test_invalid_condition_raises(override):
    with pytest.raises(ChromistError):
        parse_conditions(**{"hints": "1", "wrong": "0", "sizes": "256"} | override)


@given(st.integers(0, 99), st.integers(0, 200), st.sampled_from([0, 0.1, 0.5]))
def test_sampled_hints_are_distinct_with_the_requested_wrong_fraction(seed, count, wrong_fraction):
    rgb = np.random.default_rng(0).integers(256, size=(256, 256, 3), dtype=np.uint8)
    hints = EvaluationCondition(256, wrong_fraction, count).sample_hints(rgb, (seed,))
    assert len({(hint.x, hint.y) for hint in hints}) == count
    assert sum(h.color != tuple(rgb[int(h.y), int(h.x)]) for h in hints) == round(
        wrong_fraction * count
    )


def test_lpips_loads_every_backbone_weight(monkeypatch, colour, gray):
    """With a random backbone, so that the test needs no download."""
    backbone = torch.nn.Module()
    backbone.features = lpips.pretrained_networks.tv.vgg16().features
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: backbone)
    ground_truth, gray_rgb = colour[::4, ::4], np.dstack([gray[::4, ::4]] * 3)
    results = [ground_truth, ground_truth // 2 + gray_rgb // 2, gray_rgb]
    first, second = Lpips()(results, ground_truth), Lpips()(results, ground_truth)
    assert first == second
    assert first[0] == pytest.approx(0, abs=1e-6)
    assert first[0] < first[1] < first[2]


def test_evaluate_writes_table_json_plot_and_escaped_html(album, tmp_path):
    image_directory = shutil.copytree(album / "coffee", tmp_path / "photos")
    (image_directory / "coffee0.JPEG").rename(image_directory / "'><script>.jpg")
    options = "--engine kernel --engine levin --hints 0,2% --wrong 0,50% --size 96"
    process = run_command("evaluate", image_directory, "-o", tmp_path / "out", *options.split())
    assert process.returncode == 0, process.stderr
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert (results["photos"], len(results["skipped"])) == (4, 2)
    scores = {(s["engine"], s["hints"], s["wrong_share"]): s["psnr"] for s in results["scores"]}
    for engine in ("kernel", "levin"):
        assert scores[engine, 0, 0] < scores[engine, 184, 0.5] < scores[engine, 184, 0]
        assert f"{scores[engine, 184, 0]:.2f}" in process.stdout
    assert "<svg" in (tmp_path / "out/plot.svg").read_text()
    html = (tmp_path / "out/report.html").read_text()
    assert html.count("data:image/jpeg") == 4 * 4 * 4
    assert "<script" not in html


def test_evaluate_rejects_directory_without_images(tmp_path):
    assert_rejected(run_command("evaluate", tmp_path), tmp_path.name, "no images")
