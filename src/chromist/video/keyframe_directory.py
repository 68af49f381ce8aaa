"""The directory of keyframes that `chromist shots` writes and `chromist video --keys` reads."""

import re
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from chromist.color.conversion import to_uint8
from chromist.errors import ChromistError
from chromist.guides.io.loading import TEXT_SUFFIXES
from chromist.image_io.formats import IMAGE_SUFFIXES
from chromist.image_io.loading import open_image
from chromist.image_io.writers.formats import get_output_format
from chromist.image_io.writers.pages import build_array_page, encode_pages
from chromist.utils.filesystem import open_atomic
from chromist.video.clip import VideoClip
from chromist.video.tasks import get_frame_path

_FRAME_NUMBER_PATTERN = re.compile(r"\d{1,12}(?!\d)")
_MAX_UNCHANGED_LEVELS = 3


def write_suggested_keyframes(clip: VideoClip, directory: Path) -> None:
    """Write each monochrome shot's suggested keyframes as numbered PNG files.

    Raises:
        ChromistError: One of the files exists. Then none is written.
    """
    shots = [shot for shot in clip.detect_shots() if not shot.is_color]
    paths = {i: get_frame_path(directory, i) for shot in shots for i in shot.suggested_keyframes}
    if existing_path := next(filter(Path.exists, paths.values()), None):
        raise ChromistError(
            f"{existing_path}: exists already, and may be coloured; choose a new directory"
        )
    for index, path in paths.items():
        rgb = clip.frames.read_image(index).read_rgb(clip.box, clip.box.shape)
        page = build_array_page(rgb, colorized=False)
        with open_atomic(path, replace=False) as file:
            encode_pages(file, get_output_format(path, page.image), page, name=path)


def find_keyframes(clip: VideoClip, directory: Path) -> dict[int, Path]:
    """Return the keyframes in `directory`, by the frame index with which their names begin.

    A project or a table takes precedence over images. Images that nobody coloured are skipped.

    Raises:
        ChromistError: The directory cannot be read or has no keyframe, or a frame has two.
    """
    try:
        paths = sorted(directory.iterdir())
    except OSError as error:
        raise ChromistError(f"{directory}: cannot be read: {error.strerror}") from error
    candidates = defaultdict[int, list[Path]](list)
    for path in paths:
        if path.suffix.lower() in {*TEXT_SUFFIXES, *IMAGE_SUFFIXES} and path.name[0] != ".":
            if match := _FRAME_NUMBER_PATTERN.match(path.name):
                candidates[int(match[0])].append(path)
            else:
                clip.on_warning(f"{path}: is ignored; a key's name starts with a frame number")
    keyframes = {}
    for index, paths in sorted(candidates.items()):
        documents = [path for path in paths if path.suffix.lower() in TEXT_SUFFIXES]
        paths = documents or [path for path in paths if _is_colored(path, clip, index)]
        if len(paths) > 1:
            raise ChromistError(f"frame {index} has two keys: {paths[0]} and {paths[1]}")
        if paths:
            keyframes[index] = paths[0]
    if not keyframes:
        raise ChromistError(
            f"{directory}: has no key; colour a frame such as 000042.png, or add 000042.json"
        )
    return keyframes


def _is_colored(path: Path, clip: VideoClip, index: int) -> bool:
    """Return whether an image is neither gray nor the frame as it is."""
    image = open_image(path)
    rgb = image.read_rgb8(image.box)
    if np.ptp(rgb, axis=2).max() <= _MAX_UNCHANGED_LEVELS:
        return False
    if image.box != clip.box or index >= clip.frame_count:
        return True
    frame = to_uint8(clip.frames.read_image(index).read_rgb(clip.box, clip.box.shape))
    return bool(cv2.absdiff(rgb, frame).max() > _MAX_UNCHANGED_LEVELS)
