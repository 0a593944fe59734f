"""Pictures as inputs, with Pillow as the oracle."""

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


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photo_is_turned_upright(read_picture, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif.update({ExifTags.Base.Make: "camera", ExifTags.Base.Orientation: orientation})
    Image.fromarray(PIXELS).save("photo.jpg", subsampling=0, exif=exif)
    found = read_picture("photo.jpg", "uint8[h, w, 3]").astype(int)
    np.testing.assert_allclose(found, ImageOps.exif_transpose(Image.open("photo.jpg")), atol=3)


def test_colour_fills_a_grey_input(read_picture):
    found = read_picture("picture.png", "float[1, 1, 12, 20]")[0, 0] * 255
    np.testing.assert_allclose(found, Image.open("picture.png").convert("L"), atol=1.5)


@pytest.mark.parametrize("size", [(12, 20), (5, 7), (30, 33)])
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
