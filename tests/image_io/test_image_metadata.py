"""Which metadata is copied from an input to its colorized output."""

import io
import struct
import zlib
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from helpers import run_command
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, IptcImagePlugin, PngImagePlugin

from chromist import Session
from chromist.image_io.loading import open_image
from chromist.image_io.metadata import parse_metadata
from chromist.image_io.metadata.exif import build_exif_block
from chromist.image_io.metadata.ifd import read_ifd, serialize_ifd
from chromist.image_io.metadata.model import TiffField

CAPTION = "Café, <box> 12 & 写真"
IPTC = b"".join(
    struct.pack(">BBBH", 0x1C, 2, dataset, len(text)) + text
    for dataset, text in ((25, b"sample"), (25, "Łódź".encode()), (80, b"Caf\xe9 Archive"))
)
XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/" xmlns:t="http://ns.adobe.com/tiff/1.0/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:a="http://ns.adobe.com/xap/1.0/">
<rdf:Description t:Orientation="6" t:Make="Scanner" a:Rating="4"><a:Thumbnails>OLD</a:Thumbnails>
</rdf:Description></rdf:RDF></x:xmpmeta>"""
GEOTIFF_TAGS = [
    (33550, "d", 3, (0.5, 0.5, 0.0)),
    (33922, "d", 6, (0.0, 0.0, 0.0, 500000.0, 1000.0, 0.0)),
    (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 32631)),
    (34737, "s", 0, "WGS 84|"),
]
FORMAT_NAMES = ["tiff", "jpeg", "png", "webp"]
for_each_format = pytest.mark.parametrize("format_name", FORMAT_NAMES)


def encode_input(format_name, **options):
    file = io.BytesIO()
    Image.linear_gradient("L").resize((48, 32)).save(file, format_name, **options)
    return file.getvalue()


def colorize_to_bytes(data, format_name):
    file = io.BytesIO()
    Session(data, engine="kernel").solve().save(file, format=format_name)
    return file.getvalue()


def read_xmp_properties(data):
    root = ElementTree.fromstring(Image.open(io.BytesIO(data)).info["xmp"])
    attributes = [item for node in root.iter() for item in node.attrib.items()]
    elements = [(node.tag, list(node.itertext())) for node in root.iter()]
    return {name.split("}")[-1]: value for name, value in attributes + elements}


def append_png_chunk(png, chunk_type, data):
    """Insert a chunk between the pixel data and IEND."""
    crc = zlib.crc32(chunk_type + data).to_bytes(4)
    return png[:-12] + len(data).to_bytes(4) + chunk_type + data + crc + png[-12:]


def build_described_input(format_name):
    fields = {274: 6, 270: CAPTION.encode(), 33432: "CC0 Example Archive"}
    fields[34665] = {36867: "1932:06:15 12:00:00", 37500: b"a maker's OLD preview"}
    fields[34853] = {1: "N", 2: (51.0, 45.0, 0.0)}
    if format_name == "tiff":
        return encode_input("tiff", tiffinfo=fields | {700: XMP, 33723: IPTC}, dpi=(600, 300))
    exif = Image.Exif()
    exif.update(fields)
    thumbnail = b"8BIM\4\x0c\0\0\0\0\0\4OLD\0"
    block = b"Photoshop 3.0\0" + thumbnail + b"8BIM\4\4\0\0" + len(IPTC).to_bytes(4) + IPTC
    segment = b"\xff\xed" + (len(block) + 2).to_bytes(2) + block
    return encode_input("jpeg", exif=exif, dpi=(600, 300), xmp=XMP, extra=segment)


@pytest.fixture(
    scope="module", params=[(a, b) for a in ("jpeg", "tiff") for b in FORMAT_NAMES], ids="-".join
)
def second_generation(request):
    """A fully described input, colorized twice in succession."""
    input_format, output_format = request.param
    first = colorize_to_bytes(build_described_input(input_format), output_format)
    return colorize_to_bytes(first, output_format)


def test_descriptive_exif_is_kept(second_generation):
    exif = Image.open(io.BytesIO(second_generation)).getexif()
    assert exif[270].encode("latin-1").decode() == CAPTION
    assert exif[33432] == "CC0 Example Archive"
    assert exif.get_ifd(34665)[36867] == "1932:06:15 12:00:00"
    assert exif.get_ifd(34853)[2] == (51, 45, 0)


def test_xmp_keeps_input_properties_and_iptc_captions(second_generation):
    xmp = read_xmp_properties(second_generation)
    assert (xmp["Rating"], xmp["Make"]) == ("4", "Scanner")
    assert (xmp["subject"], xmp["creator"]) == (["sample", "Łódź"], ["Café Archive"])


def test_xmp_states_colorization_once(second_generation):
    assert read_xmp_properties(second_generation)["Colorized"] == "True"
    assert second_generation.count(b"Colorized") == 1


def test_previews_are_dropped(second_generation):
    assert b"OLD" not in second_generation


def test_orientation_is_applied_to_size_and_resolution(second_generation):
    image = Image.open(io.BytesIO(second_generation))
    exif = image.getexif()
    assert (image.size, exif.get(274, 1)) == ((32, 48), 1)
    assert "Orientation" not in read_xmp_properties(second_generation)
    assert image.info.get("dpi", (exif[282], exif[283])) == pytest.approx((300, 600), abs=0.01)


@pytest.mark.parametrize("format_name", ["tiff", "jpeg"])
def test_iptc_records_are_kept(format_name):
    output = colorize_to_bytes(build_described_input("jpeg"), format_name)
    assert IptcImagePlugin.getiptcinfo(Image.open(io.BytesIO(output)))[2, 25][0] == b"sample"


@for_each_format
@pytest.mark.parametrize("input_format", ["png", "jpeg"])
def test_png_text_and_jpeg_comment_become_description(input_format, format_name):
    texts = PngImagePlugin.PngInfo()
    texts.add_itxt("Description", CAPTION, zip=True)
    data = encode_input(input_format, pnginfo=texts, comment=CAPTION.encode())
    assert read_xmp_properties(colorize_to_bytes(data, format_name))["description"] == [CAPTION]


def test_png_chunks_after_pixel_data_are_read():
    exif = Image.Exif()
    exif[315] = "A. Photographer"
    data = append_png_chunk(encode_input("png"), b"tEXt", b"copyright\0Caf\xe9 Archive")
    output = colorize_to_bytes(append_png_chunk(data, b"eXIf", exif.tobytes()[6:]), "jpeg")
    assert read_xmp_properties(output)["rights"] == ["Café Archive"]
    assert Image.open(io.BytesIO(output)).getexif()[315] == "A. Photographer"


def test_imagemagick_raw_profile_is_read():
    text = zlib.compress(f"\niptc\n{len(IPTC)}\n{IPTC.hex()}\n".encode())
    data = append_png_chunk(encode_input("png"), b"zTXt", b"Raw profile type iptc\0\0" + text)
    assert open_image(data).metadata.iptc == IPTC


def test_jpeg2000_iptc_box_is_read():
    box = b"uuid" + bytes.fromhex("33c7a4d2b81d4723a0baf1a3e097ad38") + b"\x1c\2\x78\0\4Caf\xe9"
    data = encode_input("jpeg2000") + (len(box) + 4).to_bytes(4) + box
    assert read_xmp_properties(colorize_to_bytes(data, "png"))["description"] == ["Café"]


def test_long_xmp_survives_jpeg_as_extended_xmp():
    caption, texts = " ".join(map(str, range(40_000))), PngImagePlugin.PngInfo()
    texts.add_text("Description", caption)
    jpeg = colorize_to_bytes(encode_input("png", pnginfo=texts), "jpeg")
    assert read_xmp_properties(jpeg).keys() >= {"Colorized", "HasExtendedXMP"}
    assert read_xmp_properties(colorize_to_bytes(jpeg, "tiff"))["description"] == [caption]


@for_each_format
def test_exif_field_types_and_utf16_byte_order_are_kept(format_name):
    lens, comment = "Tessar f/3,5 für Łódź\0".encode(), b"UNICODE\0" + "写真".encode("utf-16-be")
    block = b"MM\0*" + struct.pack(">IHHHIII", 8, 1, 34665, 4, 1, 26, 0)
    block += struct.pack(">HHHII", 2, 37510, 7, len(comment), 56)
    block += struct.pack(">HHIII", 42036, 2, len(lens), 56 + len(comment), 0) + comment + lens
    output = colorize_to_bytes(encode_input("jpeg", exif=b"Exif\0\0" + block), format_name)
    fields = open_image(output).metadata.exif_subdirectories[34665]
    assert fields[42036] == (2, len(lens), lens)
    assert fields[37510] == (7, 12, b"UNICODE\0" + "写真".encode("utf-16-le"))


@given(st.dictionaries(st.integers(0, 65535), st.binary(min_size=1, max_size=20)), st.booleans())
def test_ifd_round_trips(values, is_bigtiff):
    fields = {tag: TiffField(7, len(data), data) for tag, data in values.items()}
    header = (b"II+\0" if is_bigtiff else b"II*\0").ljust(16, b"\0")
    file = io.BytesIO(header + serialize_ifd(fields, 16, is_bigtiff=is_bigtiff))
    assert read_ifd(file, 16, lambda _: True) == fields


@given(st.data())
def test_truncated_exif_block_never_yields_altered_fields(data):
    metadata = open_image(build_described_input("jpeg")).metadata
    block = build_exif_block(metadata, None)
    parsed = parse_metadata(exif=block[: data.draw(st.integers(1, len(block)))])
    assert parsed.metadata.exif.items() <= metadata.exif.items()


@pytest.mark.parametrize("byteorder", "<>")
def test_georeferencing_is_kept_in_tiff(tmp_path, gray, byteorder):
    tifffile.imwrite(tmp_path / "a.tif", gray, extratags=GEOTIFF_TAGS, byteorder=byteorder)
    with tifffile.TiffFile(io.BytesIO(colorize_to_bytes(tmp_path / "a.tif", "tiff"))) as tiff:
        for code, _, _, expected in GEOTIFF_TAGS:
            assert tiff.pages[0].tags[code].value == expected


def test_command_reports_dropped_georeferencing(tmp_path, gray):
    tifffile.imwrite(tmp_path / "a.tif", gray, extratags=GEOTIFF_TAGS)
    process = run_command(
        "colorize", tmp_path / "a.tif", "-o", tmp_path / "a.png", "--engine=kernel"
    )
    assert "georeferencing" in process.stderr


def test_bigtiff_keeps_exif_subdirectory(monkeypatch):
    monkeypatch.setattr("chromist.image_io.writers.tiff._MAX_CLASSIC_BYTES", 0)
    output = colorize_to_bytes(build_described_input("jpeg"), "tiff")
    with tifffile.TiffFile(io.BytesIO(output)) as tiff:
        assert tiff.is_bigtiff
        assert tiff.pages[0].tags["ExifTag"].value["DateTimeOriginal"] == "1932:06:15 12:00:00"


@pytest.mark.parametrize(
    ("name", "options"), [("XMP", {"xmp": b"<x:xmpmeta"}), ("EXIF", {"exif": b"Exif\0\0garbage"})]
)
def test_corrupt_metadata_is_dropped_with_warning(name, options):
    data = encode_input("jpeg", **options)
    assert open_image(data).warnings == (f"has corrupt {name} data, which is left out",)
    assert np.shape(Image.open(io.BytesIO(colorize_to_bytes(data, "jpeg")))) == (32, 48, 3)
