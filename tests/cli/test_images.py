"""Pictures as inputs, with Pillow as the oracle."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

PIXELS = np.random.default_rng(0).integers(256, size=(12, 20, 3), dtype=np.uint8)


@pytest.fixture
def read_picture(kiln, save_model):
    def read(file, tensor, *flags):
        return kiln.run(save_model(f"({tensor} x) => ({tensor} y) {{ y = Identity(x) }}"), "--input", file, *flags)["y"]

    Image.fromarray(PIXELS).save("picture.png")
    return read


@pytest.mark.parametrize(
    ("file", "mode"),
    [*(("a.png", mode) for mode in ["RGB", "RGBA", "L", "P"]), ("a.bmp", "RGB"), ("a.gif", "P"), ("a.pgm", "L")],
)
def test_any_colour_mode_fills_an_rgb_input(read_picture, file, mode):
    Image.fromarray(PIXELS).convert(mode).save(file)
    np.testing.assert_array_equal(read_picture(file, "uint8[n, h, w, 3]")[0], Image.open(file).convert("RGB"))


@pytest.mark.parametrize("progressive", [False, True])
def test_upper_case_jpeg(read_picture, progressive):
    Image.fromarray(PIXELS).save("Mon été.JPG", subsampling=0, progressive=progressive)
    found = read_picture("x=Mon été.JPG", "uint8[12, 20, 3]").astype(int)
    np.testing.assert_allclose(found, Image.open("Mon été.JPG"), atol=3)  # Decoders round differently.


def save_deep_png(file, pixels):
    """Pillow writes 16 bits for grey alone."""
    height, width, channels = pixels.shape
    chunks = {
        b"IHDR": struct.pack(">2I5B", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)),
        b"IEND": b"",
    }
    framed = [
        len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4) for kind, data in chunks.items()
    ]
    Path(file).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


@pytest.mark.parametrize(("stored", "taken"), [(1, 1), (2, 1), (3, 3), (4, 4), (1, 3)])
def test_sixteen_bits_are_kept(read_picture, stored, taken):
    pixels = np.random.default_rng(1).integers(65536, size=(12, 20, stored))
    save_deep_png("deep.png", pixels)
    expected = np.broadcast_to(pixels[..., :taken], (12, 20, taken))
    np.testing.assert_allclose(read_picture("deep.png", f"float[12, 20, {taken}]"), expected / 65535, rtol=3e-7)
    np.testing.assert_array_equal(read_picture("deep.png", f"int32[12, 20, {taken}]"), expected)
    np.testing.assert_array_equal(read_picture("deep.png", f"uint8[12, 20, {taken}]"), np.round(expected / 257))


def test_hdr_picture_is_refused(kiln, digits):
    Path("a.hdr").write_bytes(b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 1 +X 1\n\x80\x80\x80\x88")
    assert "an HDR picture" in kiln.error("run", digits, "--input", "a.hdr")


@pytest.mark.parametrize("file", ["photo.jpg", "photo.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photo_is_turned_upright(read_picture, orientation, file):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif.update({ExifTags.Base.Make: "camera", ExifTags.Base.Orientation: orientation})
    Image.fromarray(PIXELS).save(file, subsampling=0, exif=exif)
    found = read_picture(file, "uint8[h, w, 3]").astype(int)
    np.testing.assert_allclose(found, ImageOps.exif_transpose(Image.open(file)), atol=3)


@pytest.mark.parametrize("kind", [0xE1, 0xEC, 0xFE])
def test_other_segments_may_come_before_the_exif_tags(read_picture, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(PIXELS).save("photo.jpg", exif=exif)
    saved = Path("photo.jpg").read_bytes()
    Path("photo.jpg").write_bytes(saved[:2] + bytes([0xFF, kind, 0, 10]) + b"whatever" + saved[2:])
    assert read_picture("photo.jpg", "uint8[h, w, 3]").shape == (20, 12, 3)


def test_colour_fills_a_grey_input(read_picture):
    found = read_picture("picture.png", "float[1, 1, 12, 20]")[0, 0] * 255
    np.testing.assert_allclose(found, Image.open("picture.png").convert("F"), atol=1e-4)


@pytest.mark.parametrize("size", [(12, 20), (5, 7), (9, 15), (30, 33)])
def test_picture_is_stretched_to_the_input(read_picture, size):
    planes = [Image.fromarray(plane) for plane in PIXELS.transpose(2, 0, 1).astype(np.float32) / 255]
    expected = [plane.resize(size[::-1], Image.Resampling.BILINEAR) for plane in planes]
    np.testing.assert_allclose(
        read_picture("picture.png", f"float[1, 3, {size[0]}, {size[1]}]")[0], expected, atol=1e-6
    )


def test_shape_flag_sets_a_free_size(read_picture):
    assert read_picture("picture.png", "float[n, 3, h, w]", "--shape", "x=1x3x6x8").shape == (1, 3, 6, 8)


def test_normalisation_by_flags_and_by_config(read_picture):
    expected = (PIXELS[..., ::-1] - np.array([104, 117.5, 123])) / 2
    flags = ["--image-scale", "255", "--image-mean", "104, 117.5, 123", "--image-std", "2", "--image-order", "bgr"]
    np.testing.assert_allclose(read_picture("picture.png", "float[12, 20, 3]", *flags), expected, atol=1e-5)
    Path("kiln.toml").write_text(
        'image-scale = 255\nimage-mean = [104, 117.5, 123]\nimage-std = 2\nimage-order = "bgr"'
    )
    configured = read_picture("picture.png", "float[12, 20, 3]", "--config", "kiln.toml")
    np.testing.assert_allclose(configured, expected, atol=1e-5)


@pytest.mark.parametrize("file", ["a.bmp", "a.gif", "a.jpg", "a.ppm"])
def test_picture_that_is_cut_short_is_refused(kiln, digits, file):
    Image.fromarray(PIXELS).save(file)
    Path(file).write_bytes(Path(file).read_bytes()[:-40])
    assert f"'{file}': the picture is " in kiln.error("run", digits, "--input", file)


@pytest.mark.parametrize("contents", [b"P5 2 1 15\n\x0f\0", b"P5 2 1 65535\n\xff\0\0\xff"])
def test_pgm_of_another_depth_is_refused(kiln, digits, contents):
    Path("a.pgm").write_bytes(contents)
    assert "from 0 to 255" in kiln.error("run", digits, "--input", "a.pgm")


def test_picture_that_cannot_be_used_is_explained(kiln, digits, adder):
    Image.fromarray(PIXELS).save("picture.png")
    Path("cut.png").write_bytes(Path("picture.png").read_bytes()[:200])
    assert "'cut.png': the picture is damaged" in kiln.error("run", digits, "--input", "cut.png")
    assert "does not fill an input of shape" in kiln.error("run", adder, "--input", "a=picture.png")
    assert "not 3" in kiln.error("run", digits, "--input", "picture.png", "--image-mean", "1,2,3")
    assert "image-std" in kiln.error("run", digits, "--input", "picture.png", "--image-std", "0")
    assert "limit of 2 GiB" in kiln.error("run", digits, "--input", "picture.png", "--image-resize", "60000")
