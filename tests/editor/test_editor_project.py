import pytest

from chromist import Guides, Hint, Region, Swatch
from chromist.editor.project import apply_named_colors
from chromist.guides.io.image_paths import ImageResolver
from chromist.guides.io.project_json import serialize_guides

TRIANGLE = [(0, 0), (9, 0), (0, 9)]
SHADED_NAVY = Swatch((0, 0, 128), [[4, 0, 0], [0, 4, 0], [0, 0, 90]])


@pytest.mark.parametrize(
    "album_colors", [{"hat": "#008000"}, {"coat": "#008000"}, {"coat": "#000080"}]
)
def test_album_colors_change_a_project_as_they_change_guides(album_colors):
    guides = Guides(
        [Hint(1, 1, "red", color_name="hat"), Hint(2, 2, "red")],
        [Region(TRIANGLE, SHADED_NAVY, color_name="coat"), Region(TRIANGLE, SHADED_NAVY)],
        named_colors={"hat": "red", "coat": "navy"},
    )
    resolver = ImageResolver(None)
    expected = serialize_guides(guides.apply_named_colors(album_colors), resolver)
    assert apply_named_colors(serialize_guides(guides, resolver), album_colors) == expected
