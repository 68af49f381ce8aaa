import dataclasses
import zipfile
from unittest import mock

import numpy as np
import pytest

from chromist import Hint, ModelError, colorize
from chromist.models import hub
from chromist.models.archive import Model, ModelArchive, find_model, load_model


def write_modified_archive(directory, **transforms):
    archive = ModelArchive.from_file(find_model("kernel"))
    changes = {name: transform(getattr(archive, name)) for name, transform in transforms.items()}
    dataclasses.replace(archive, **changes).write_file(directory / "custom.chromist")
    return directory / "custom.chromist"


@pytest.mark.parametrize(("name", "max_mb"), [("kernel", 15), ("semantic", 15), ("hcot", 25)])
def test_shipped_model_is_within_size_limit(name, max_mb):
    assert find_model(name).stat().st_size < max_mb * 1e6


@pytest.mark.parametrize("name", ["kernel", "semantic", "hcot"])
def test_shipped_model_contains_no_build_paths(name):
    assert b"site-packages" not in find_model(name).read_bytes()


@pytest.mark.parametrize(("name", "engine"), [("kernel", "kernel"), ("hcot", "direct")])
def test_shipped_model_loads(name, engine):
    assert load_model(name).engine == engine


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        ({"card": lambda card: card | {"version": 99}}, "newer Chromist"),
        ({"card": lambda card: card | {"version": 1}}, "version 1 model file"),
        ({"card": lambda card: card | {"engine": "future"}}, "'future'"),
        ({"card": lambda card: card | {"engine": "direct"}}, "graph is missing"),
        ({"weights": lambda w: {name: value[:1] for name, value in w.items()}}, "does not fit"),
        ({"graphs": lambda graphs: dict.fromkeys(graphs, b"junk")}, "does not fit"),
    ],
)
def test_incompatible_archive_error_names_file_and_cause(tmp_path, gray, transforms, message):
    path = write_modified_archive(tmp_path, **transforms)
    with pytest.raises(ModelError, match=rf"custom\.chromist: .*{message}"):
        colorize(gray, [Hint(1, 1, "red")], engine=path)


def test_flipped_bit_is_reported_as_corruption(tmp_path, gray):
    content = bytearray(find_model("kernel").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "custom.chromist").write_bytes(content)
    with pytest.raises(ModelError, match=r"custom\.chromist: .*corrupt"):
        colorize(gray, engine=tmp_path / "custom.chromist")


def test_pytorch_pickle_is_rejected(tmp_path, gray):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", b"\x80\x02}.")
    with pytest.raises(ModelError, match=r"model\.pt: is not a Chromist model"):
        colorize(gray, engine=tmp_path / "model.pt")


def test_version_1_feedforward_model_gives_the_same_colors(tmp_path, gray):
    archive, path = ModelArchive.from_file(find_model("hcot")), tmp_path / "custom.chromist"
    dataclasses.replace(archive, card=archive.card | {"version": 1}).write_file(path)
    assert np.array_equal(colorize(gray, engine=path), colorize(gray, engine="hcot"))


def test_version_2_model_gives_the_same_colors(tmp_path, gray):
    path = write_modified_archive(tmp_path, card=lambda card: card | {"version": 2})
    assert np.array_equal(colorize(gray, engine=path), colorize(gray, engine="kernel"))


@pytest.mark.parametrize(("is_exclusive", "expected_count"), [(False, 1), (True, 4)])
def test_pool_thread_uses_all_cores_only_for_an_exclusive_run(is_exclusive, expected_count):
    model = Model(ModelArchive.from_file(find_model("kernel")), "kernel")
    with (
        mock.patch("chromist.models.archive.must_run_inline", return_value=True),
        mock.patch("chromist.models.archive.get_thread_count", return_value=4),
        mock.patch("chromist.models.archive.OnnxSession") as session_class,
    ):
        model.run_graph("analyse", is_exclusive=is_exclusive)
    assert session_class.call_args.kwargs["thread_count"] == expected_count


def test_sessions_of_one_graph_share_its_weights():
    model = Model(ModelArchive.from_file(find_model("kernel")), "kernel")
    with (
        mock.patch("chromist.models.archive.must_run_inline", return_value=True),
        mock.patch("chromist.models.archive.get_thread_count", return_value=4),
        mock.patch("chromist.models.archive.OnnxSession") as session_class,
    ):
        model.run_graph("analyse")
        model.run_graph("analyse", is_exclusive=True)
    first, second = (call.args[1] for call in session_class.call_args_list)
    assert first
    assert all(first[name] is second[name] for name in first)


def test_kernel_model_needs_no_hub_weights():
    assert load_model("kernel").hub_models == []


def test_hub_weights_are_listed_from_card(tmp_path):
    path = write_modified_archive(
        tmp_path,
        card=lambda card: card | {"graphs": {"tokens": {"heavy": True, "dinov2": []}}},
        graphs=lambda _: {"tokens": b""},
    )
    assert load_model(path).hub_models == [hub.DINOV2]
