import numpy as np
import pytest
from command_helpers import invoke_command
from helpers import assert_rejected
from matplotlib import colormaps
from PIL import Image

from chromist import ChromistError, pseudocolor

LEVELS = np.arange(256, dtype=np.uint8).reshape(16, 16)


@pytest.mark.parametrize("name", ["viridis", "turbo_r", "tab10"])
def test_named_colormap_matches_matplotlib(name):
    expected = 255 * colormaps[name](LEVELS / 255)[..., :3]
    np.testing.assert_allclose(pseudocolor(LEVELS, name), expected, atol=0.51)


def test_colormap_accepts_a_list_a_string_or_a_file(tmp_path):
    path = tmp_path / "map.txt"
    path.write_text("#000080\r\n\r\n255, 0, 0\r\nwhite\r\n")
    for colormap in (["navy", (255, 0, 0), "#fff"], "navy,rgb(255,0,0),white", path):
        result = pseudocolor(np.uint8([[0, 51, 255]]), colormap)
        assert result.tolist() == [[[0, 0, 128], [102, 0, 77], [255, 255, 255]]]


@pytest.mark.parametrize(
    ("window", "expected"), [(None, [0, 0.25, 0.5, 1]), ((1100, 1300), [0, 0, 0.5, 1])]
)
def test_16_bit_image_uses_its_range_or_the_window(window, expected):
    result = pseudocolor(np.uint16([[1000, 1100, 1200, 1400]]), "black,red", window=window)
    assert (result[0, :, 0] / 65535).round(2).tolist() == expected


def test_pil_image_keeps_its_type_and_alpha():
    result = pseudocolor(Image.fromarray(np.dstack([LEVELS, LEVELS.T])))
    np.testing.assert_array_equal(result.getchannel("A"), LEVELS.T)


@pytest.mark.parametrize("colormap", ["virdis", ["red"], None])
def test_invalid_colormap_is_rejected(colormap):
    with pytest.raises(ChromistError):
        pseudocolor(LEVELS, colormap)


@pytest.mark.parametrize("window", [(9, 9), (0, np.nan), (1, 2, 3), ("a", "b"), 5])
def test_invalid_window_is_rejected(window):
    with pytest.raises(ChromistError, match="window"):
        pseudocolor(LEVELS, window=window)


def test_command_output_equals_library_result(scan, tmp_path):
    options = "--window", -50, 200, "--colormap", "inferno"
    assert invoke_command("pseudocolor", scan, "-o", tmp_path / "out.png", *options).returncode == 0
    expected = pseudocolor(scan, "inferno", window=(-50, 200))
    np.testing.assert_array_equal(Image.open(tmp_path / "out.png"), expected)


def test_command_rejects_unknown_colormap(scan, tmp_path):
    process = invoke_command(
        "pseudocolor", scan, "-o", tmp_path / "out.png", "--colormap", "infrno"
    )
    assert_rejected(process, "infrno")


def test_command_keeps_all_pages_in_a_directory_run(tmp_path):
    page = Image.fromarray(LEVELS)
    page.save(tmp_path / "two.tif", save_all=True, append_images=[page.rotate(90)])
    assert invoke_command("pseudocolor", tmp_path, "-o", tmp_path / "out").returncode == 0
    with Image.open(tmp_path / "out" / "two.tif") as result:
        result.seek(1)
        np.testing.assert_array_equal(result, pseudocolor(np.rot90(LEVELS)))
