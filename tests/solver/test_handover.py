import numpy as np
import pytest
from skimage.color import lab2rgb

from chromist import Hint, Stroke
from chromist.geometry import Box
from chromist.solver.config import HandoverConfig
from chromist.solver.handover import split_hints
from chromist.solver.object_hints import group_object_hints, label_object_styles

BOX, IMAGE_LIGHTNESS = Box(0, 0, 1000, 1000), 60


def make_hints(count, lightness, row=0):
    """Clicks of distinct colours, too far apart to be one painted mark."""
    ab = np.random.default_rng(row).uniform(-25, 25, (count, 2))
    colors = np.rint(255 * lab2rgb(np.insert(ab, 0, lightness, axis=1))).astype(int).tolist()
    return [Hint(60 * (i % 16), 60 * (row + i // 16), color) for i, color in enumerate(colors)]


def compute_handover(hints, residual=0):
    return split_hints(
        group_object_hints(hints, BOX),
        lambda x, y: IMAGE_LIGHTNESS,
        lambda clicks: np.full(len(clicks), residual),
        HandoverConfig(),
    )


@pytest.mark.parametrize("count", [1, 10, 90])
def test_chosen_colors_stay_out_of_regression(count):
    handover = compute_handover(make_hints(count, 50))
    assert handover.regression_hints == []
    assert [item.style.strength for item in handover.objects] == [1] * count


@pytest.mark.parametrize(("count", "lightness"), [(10, 60), (100, 60), (130, 50)])
def test_measured_or_very_many_colors_need_no_segmentation(count, lightness):
    hints = make_hints(count, lightness)
    assert compute_handover(hints) == (hints, [])


def test_equal_samples_of_flat_area_are_measured():
    [sample] = make_hints(1, 60, row=9)
    flat = [Hint(900 + 10 * i, 900, sample.color) for i in range(3)]
    assert compute_handover([*make_hints(20, 60), *flat]).objects == []


def test_handover_is_gradual():
    handovers = [compute_handover(make_hints(count, 60)) for count in range(1, 12)]
    weights = [max((h.strength for h in item.regression_hints), default=0) for item in handovers]
    opacities = [max((o.style.strength for o in item.objects), default=0) for item in handovers]
    assert (weights[0], weights[-1], opacities[0], opacities[-1]) == (0, 1, 1, 0)
    assert abs(np.diff([weights, opacities])).max() < 0.21


def test_chosen_color_among_measured_ones_is_an_object():
    measured, [chosen] = make_hints(20, 60), make_hints(1, 40, row=5)
    handover = compute_handover([*measured, chosen])
    assert handover.regression_hints == measured
    assert [item.style for item in handover.objects] == [chosen]


def test_measured_outlier_keeps_its_layer():
    assert len(compute_handover(make_hints(16, 60), residual=50).objects) == 16


def test_lightness_change_keeps_its_layer_among_many_hints():
    hint = Hint(900, 900, "navy", lightness=-20)
    assert [item.style for item in compute_handover([*make_hints(130, 60), hint]).objects] == [hint]


def test_painted_mark_is_one_object_despite_compression_noise():
    noise = np.random.default_rng(0).integers(-4, 5, (30, 3))
    hints = [Hint(100 + 20 * i, 100, color) for i, color in enumerate(np.add(noise, (200, 40, 40)))]
    hints.append(Hint(700, 100, (175, 60, 60)))
    [item] = group_object_hints(hints, BOX)
    assert len(item.members) == 31


def test_adjacent_marks_of_other_colors_have_other_labels():
    marks = [Hint(100, 100, "red"), Hint(110, 100, "blue"), Stroke([(5, 5), (9, 9)], "red", 3)]
    red, blue, red_stroke = label_object_styles(group_object_hints(marks, BOX))
    assert red == red_stroke != blue


def test_one_paint_with_varying_colors_is_no_measurement():
    [sample] = make_hints(1, 60)
    red, green, blue = sample.color
    paint = [Hint(500 + 5 * i, 500, (red, green, blue + i - 5)) for i in range(10)]
    assert compute_handover(paint).regression_hints == []


def test_shades_of_one_color_share_a_label():
    colors = "#d4cbc2", "#aca59d", "#d55022", "#9c3a18", "#3c3c90"
    hints = [Hint(20 * index, 10, color) for index, color in enumerate(colors)]
    light_gray, gray, orange, brown, blue = label_object_styles(group_object_hints(hints, BOX))
    assert (light_gray, orange) == (gray, brown)
    assert len({gray, orange, blue}) == 3


def test_colors_that_differ_only_in_shadows_have_different_labels():
    hints = [Hint(10, 10, (0, 0, 255)), Hint(30, 10, (100, 100, 255))]
    pure_blue, pale_blue = label_object_styles(group_object_hints(hints, BOX))
    assert pure_blue != pale_blue
