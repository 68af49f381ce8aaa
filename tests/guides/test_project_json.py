"""The project and palette formats. Each fixture directory is named for the commit that wrote it."""

import io
import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from chromist import (
    ChromistError,
    GuideError,
    Guides,
    Hint,
    Lasso,
    Region,
    Stroke,
    Swatch,
    load_palette,
    save_palette,
)

FIXTURES = Path(__file__).parents[1] / "fixtures" / "projects"
COMMITS = ["2fb9711", "d647c1a"]
TRIANGLE = [(0, 0), (20, 0), (10, 15)]
SOFT_MASK = np.tile(np.arange(0, 256, 8, dtype=np.uint8), (24, 1))
SKIN = Swatch(
    (190, 140, 111),
    [(500, 500, 470), (500, 500, 470), (470, 470, 443)],
    [(220, 170, 140, 8.9), (200, 150, 120, 7.5), (180, 130, 100, 7.6), (160, 110, 84, 8.9)],
)

colors = st.tuples(*[st.integers(0, 255)] * 3)
xs, ys, lengths = st.floats(0, 199), st.floats(0, 99), st.floats(0.5, 300)
names = st.none() | st.text(max_size=8)
lassos = st.builds(Lasso, st.lists(st.tuples(xs, ys), min_size=3, max_size=5))
attributes = {
    "strength": st.floats(0, 1),
    "lightness": st.floats(-100, 100),
    "hidden": st.booleans(),
    "name": names,
    "color_name": names,
}
options = {"radius": st.none() | lengths, "within": st.none() | lassos, **attributes}
polylines = st.lists(st.tuples(xs, ys), min_size=1, max_size=5)
annotations = st.builds(Hint, xs, ys, colors, **options) | st.builds(
    Stroke, polylines, colors, lengths, **options
)
regions = st.builds(
    Region,
    lassos,
    colors | st.just(SKIN),
    equation=st.sampled_from([9, 10]),
    overlay=st.booleans(),
    selection=st.none() | st.just({"clicks": [[1, 2.5]]}),
    **attributes,
)


def get_fields(instance):
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def serialize_to_bytes(guides):
    file = io.BytesIO()
    guides.save(file)
    return file.getvalue()


@given(
    st.builds(
        Guides,
        st.lists(annotations, max_size=5),
        protected=st.lists(lassos, max_size=2),
        keep_colors=st.booleans(),
        strength=st.floats(0, 2),
        variant=st.integers(0, 99),
        temperature=st.floats(-1, 1),
        invert=st.booleans(),
        engine=st.sampled_from([None, "kernel"]),
        named_colors=st.dictionaries(st.text(min_size=1, max_size=5), colors, max_size=2),
        size=st.sampled_from([None, (200, 100)]),
        fingerprint=names,
    )
)
def test_hints_and_settings_round_trip(guides):
    assert Guides.load(serialize_to_bytes(guides)) == guides


@given(regions)
def test_region_round_trips(region):
    [loaded] = Guides.load(serialize_to_bytes(Guides(regions=[region]))).regions
    assert get_fields(loaded) == get_fields(region)


def test_version_3_keys_are_stable():
    attributes = {"lightness": -9, "hidden": True, "name": "coat", "color_name": "uniform"}
    settings = {"fingerprint": "ab12", "variant": 2, "temperature": 0.5, "invert": True}
    editor_fields = {"overlay": True, "selection": {"level": "part"}}
    guides = Guides(
        [Hint(1, 2, "navy", **attributes)],
        [Region(TRIANGLE, "navy", **attributes, **editor_fields)],
        named_colors={"uniform": "navy"},
        **settings,
    )
    region = {"mask": {"lasso": [[[0, 0], [20, 0], [10, 15]]]}, "swatch": "#000080"}
    region |= {"strength": 1, "equation": 10, "norm": [0.299, 0.587, 0.114]}
    assert json.loads(serialize_to_bytes(guides)) == {
        "format": "chromist-project",
        "version": 3,
        **settings,
        "named_colors": {"uniform": "#000080"},
        **{key: [] for key in ("references", "pinned", "dense", "protected")},
        "regions": [region | attributes | editor_fields],
        "hints": [{"x": 1, "y": 2, "color": "#000080", **attributes}],
    }


@pytest.mark.parametrize("commit", COMMITS)
def test_released_project_keeps_its_version_1_fields(commit):
    directory = FIXTURES / commit
    guides = Guides.load(directory / "project.json")
    assert guides.size == (32, 24)
    assert guides.hints[:4] == (
        Hint(10, 20.5, "#c83c28"),
        Hint(30, 4, "navy", radius=12),
        Stroke([(1, 2), (20, 16)], "gray", 3),
        Stroke([(5, 5)], "gold", 2, 6),
    )
    options = {"label": "red", "strength": 0.5, "equation": 9, "norm": (0.25, 0.5, 0.25)}
    linked_region, embedded_region = guides.regions[:2]
    assert get_fields(linked_region) == get_fields(
        Region(directory / "labels.png", SKIN, **options)
    )
    np.testing.assert_array_equal(embedded_region.mask[..., 0], SOFT_MASK)
    assert embedded_region.color == (0x33, 0x66, 0x99)
    reference_path, embedded_reference = guides.references
    assert reference_path == directory / "reference.png"
    np.testing.assert_array_equal(
        embedded_reference, np.asarray(Image.open(reference_path))[:4, :4]
    )


def test_released_project_keeps_its_version_2_fields():
    directory = FIXTURES / "d647c1a"
    guides = Guides.load(directory / "project.json")
    assert (guides.strength, guides.engine) == (1.2, "semantic")
    assert guides.pinned == (directory / "reference.png",)
    assert guides.protected == (directory / "labels.png", Lasso(TRIANGLE))
    assert guides.regions[2].mask == Lasso(TRIANGLE)
    within = Lasso(TRIANGLE, [(8, 2), (12, 2), (10, 6)])
    assert guides.hints[4] == Hint(10, 8, "red", 9, within=within, strength=0.5)
    np.testing.assert_array_equal(guides.hints[5].within[..., 0], SOFT_MASK)
    [dense] = guides.dense
    assert dense.picture == directory / "reference.png"
    np.testing.assert_array_equal(dense.mask[..., 0], 255 * (SOFT_MASK > 127))
    assert Guides.load(directory / "keep-colors.json").keep_colors


@pytest.mark.parametrize("commit", COMMITS)
def test_released_palette_opens_whole(commit):
    expected = {"skin": SKIN, 'mur "é"': Swatch((90, 20, 30))}
    assert load_palette(FIXTURES / commit / "palette.json") == expected


def test_integers_may_be_written_with_a_decimal_point():
    content = b'{"format": "chromist-project", "version": 3.0, "size": [4.0, 3.0], "variant": 2.0}'
    assert Guides.load(content) == Guides(size=(4, 3), variant=2)


def test_palette_is_written_as_released():
    path, file = FIXTURES / "d647c1a" / "palette.json", io.BytesIO()
    save_palette(load_palette(path.read_bytes()), file)
    assert file.getvalue().splitlines() == path.read_bytes().splitlines()


def test_linked_paths_are_relative_to_the_project(tmp_path):
    Guides(references=[tmp_path / "old/photo.jpg"]).save(tmp_path / "old/project.json")
    (tmp_path / "old").rename(tmp_path / "new")
    assert Guides.load(tmp_path / "new/project.json").references == (tmp_path / "new/photo.jpg",)


def test_saving_to_a_binary_file_embeds_linked_images():
    path = FIXTURES / "d647c1a" / "reference.png"
    [reference] = Guides.load(io.BytesIO(serialize_to_bytes(Guides(references=[path])))).references
    np.testing.assert_array_equal(reference, np.asarray(Image.open(path)))


def test_project_from_bytes_may_not_link_to_files():
    with pytest.raises(GuideError, match=r"region 1: links to the file 'labels\.png'"):
        Guides.load((FIXTURES / "d647c1a" / "project.json").read_bytes())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Guides.load(3), "must be bytes or a file"),
        (lambda: Guides.load(io.StringIO("{}")), 'opened with "rb"'),
        (lambda: Guides().save(io.StringIO()), 'opened with "wb"'),
        (lambda: Guides().save(None), "must be a path"),
        (lambda: Guides().save_folder(None), "must be a path"),
        (lambda: save_palette({"coat": "red"}, io.BytesIO()), "must map names to Swatch"),
    ],
)
def test_wrong_type_raises_chromist_error(call, message):
    with pytest.raises(ChromistError, match=message):
        call()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"version": 4}, "newer Chromist"),
        ({"version": "3"}, "version must be a number from 1 to 3, not '3'"),
        ({"format": "other"}, "not a project"),
        ({"hints": [{"x": 1, "y": 2}]}, "hint 1: lacks the field 'color'"),
        ({"hints": [{"x": 1, "y": None, "color": "red"}]}, "hint 1: y must be a number"),
        (
            {"hints": [{"x": 1, "y": 1, "color": "red", "size": 2}]},
            "hint 1: .*unknown field 'size'",
        ),
        ({"hints": {}}, "hints must be a list"),
        ({"hint": []}, "unknown field 'hint'"),
        ({"regions": [{"mask": "m.png", "swatch": {"mean": [1, 2]}}]}, "region 1: a swatch needs"),
        ({"regions": [{"mask": "data:image/png;base64,AAAA", "swatch": "sky"}]}, "corrupt"),
        ({"size": "big"}, "size must be"),
        ({"references": [3]}, "by its path"),
    ],
)
def test_invalid_project_raises_with_its_location(tmp_path, overrides, message):
    document = {"format": "chromist-project", "version": 1, "hints": []} | overrides
    (tmp_path / "invalid.json").write_text(json.dumps(document))
    with pytest.raises(GuideError, match=rf"invalid\.json: .*{message}"):
        Guides.load(tmp_path / "invalid.json")
