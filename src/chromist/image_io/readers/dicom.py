"""DICOM reader. It returns the image as a viewer displays it, and no other data of the file."""

import warnings
from typing import Any

import numpy as np

from chromist.color.conversion import convert_dtype, from_float
from chromist.errors import ImageError, require_extra
from chromist.image_io.decoding import EncodedImage
from chromist.image_io.image import MAX_EAGER_PIXELS, validate_page, validate_size
from chromist.image_io.source import ImageSource
from chromist.utils.typing import Array

_PALETTE = "PALETTE COLOR"


def read_header(source: ImageSource, page: int) -> EncodedImage:
    with require_extra("dicom", f"{source.name}: is a DICOM file, and "):
        import pydicom

        from chromist.image_io.readers.dicom_codecs import decode_dicom_frame
    with source.open_file() as file, warnings.catch_warnings(action="ignore"):
        dataset = pydicom.dcmread(file, stop_before_pixels=True)
        if "Rows" not in dataset:
            raise ImageError(f"{source.name}: is a DICOM file without an image")
        page_count = int(dataset.get("NumberOfFrames") or 1)
    validate_size(source.name, dataset.Columns, dataset.Rows, max_pixels=MAX_EAGER_PIXELS)
    validate_page(source.name, page, page_count)
    is_palette = dataset.PhotometricInterpretation == _PALETTE
    is_rgb = dataset.SamplesPerPixel == 3
    dtype = np.dtype(np.uint8 if is_rgb and dataset.BitsAllocated <= 8 else np.uint16)

    def decode_strips() -> list[Array]:
        with warnings.catch_warnings(action="ignore"):
            stored = decode_dicom_frame(source, dataset, page - 1)
            if is_palette:
                rgb = pydicom.pixels.apply_color_lut(stored, dataset)[..., :3]
                return [convert_dtype(rgb, dtype)]
            if is_rgb:
                return [from_float(stored / (2**dataset.BitsStored - 1), dtype)]
            return [from_float(_apply_grayscale_pipeline(stored, dataset, page - 1), dtype)]

    has_annotation = dataset.get("BurnedInAnnotation") == "YES"
    return EncodedImage(
        shape=(dataset.Rows, dataset.Columns),
        channel_count=3 if is_palette or is_rgb else 1,
        dtype=dtype,
        decode_strips=decode_strips,
        page_count=page_count,
        warnings=("has text in its pixels, which may name the patient",) * has_annotation,
    )


def _apply_grayscale_pipeline(stored: Array, dataset: Any, frame_index: int) -> Array:
    """Apply the modality, VOI and presentation transforms (PS3.4, N.2); returns about 0..1."""
    from pydicom.pixels import apply_modality_lut

    modality = _get_functional_group(dataset, frame_index, "PixelValueTransformationSequence")
    voi = _get_functional_group(dataset, frame_index, "FrameVOILUTSequence")
    values = apply_modality_lut(stored, modality)
    if voi.get("VOILUTSequence"):
        levels = _apply_voi_lut(values, voi, dataset)
    elif voi.get("WindowCenter") is not None and voi.get("WindowWidth"):
        levels = apply_voi_window(values.astype(np.float32), voi)
    elif values.dtype == np.uint8 and dataset.BitsStored == 8:
        levels = values / np.float32(255)
    else:
        values = values.astype(np.float32)
        levels = (values - values.min()) / max(np.ptp(values), 1e-9)
    is_inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
    return 1 - levels if is_inverted or dataset.get("PresentationLUTShape") == "INVERSE" else levels


def _get_functional_group(dataset: Any, frame_index: int, keyword: str) -> Any:
    """Return an enhanced file's per-frame or else shared item; otherwise the dataset itself."""
    per_frame = list(dataset.get("PerFrameFunctionalGroupsSequence") or ())
    shared = dataset.get("SharedFunctionalGroupsSequence") or ()
    groups = *per_frame[frame_index : frame_index + 1], *shared
    return next((group.get(keyword)[0] for group in groups if group.get(keyword)), dataset)


def _apply_voi_lut(values: Array, voi: Any, dataset: Any) -> Array:
    from pydicom import Dataset
    from pydicom.pixels import apply_voi

    lut_dataset = Dataset()
    lut_dataset.file_meta, lut_dataset.VOILUTSequence = dataset.file_meta, voi.VOILUTSequence
    bit_depth = voi.VOILUTSequence[0].LUTDescriptor[2]
    return np.asarray(apply_voi(values.astype(np.int64), lut_dataset) / (2**bit_depth - 1))


def apply_voi_window(values: Array, voi: Any) -> Array:
    """Map the first window of the dataset `voi` to 0..1, without clipping (PS3.3, C.11.2.1)."""
    center, width = (float(np.ravel(voi[key].value)[0]) for key in ("WindowCenter", "WindowWidth"))
    match voi.get("VOILUTFunction"):
        case "SIGMOID":
            return np.asarray(0.5 + 0.5 * np.tanh(2 * (values - center) / width))
        case "LINEAR_EXACT":
            return (values - center) / width + 0.5
    return (values - (center - 0.5)) / max(width - 1, 1e-9) + 0.5
