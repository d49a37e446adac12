"""Range, transparency, shape and colour: what reaches the network of what the file holds."""

import io
import json
import re
import struct
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFile

from bareflow.datasets import ImageFormat, from_arrays, read_image
from bareflow.datasets.appearance import appearance_of, unlike
from bareflow.datasets.photos.decoding import decode, decode_picture
from bareflow.datasets.photos.formats import album_format, fitted_size, with_range
from bareflow.datasets.sources.layouts import Album, Photo
from bareflow.errors import BareflowError

RAMP = np.tile(np.linspace(0, 1, 64), (16, 1))
GREY = ImageFormat(16, 64, 1)
NOISE = np.random.default_rng(0).integers(0, 256, (64, 64, 4), np.uint8)


def album_of(folder, images, suffix="png"):
    for number, image in enumerate(images):
        assert cv2.imwrite(str(folder / f"{number:03}.{suffix}"), image)
    return Album(folder, [Photo(f"{n:03}.{suffix}", "a", 0) for n in range(len(images))])


def encoded(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def tiff(body, bits, samples=1, photometric=1, more=()):
    tags = {256: 64, 257: 16, 258: bits, 259: 1, 262: photometric, 273: 8, 277: samples}
    tags |= {278: 16, 279: len(body), **dict(more)}
    entries = b"".join(struct.pack("<HHIHH", tag, 3, 1, tags[tag], 0) for tag in sorted(tags))
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(body)) + body + directory


def ramp(white, kind="u2"):
    return (RAMP * white).round().astype(kind)


def drawing(colour):
    return cv2.circle(np.zeros((64, 64, 4), np.uint8), (32, 32), 20, (*colour, 255), 3)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize(
    ("suffix", "bands"),
    [("png", 1), ("tif", 1), ("pgm", 1), ("png", 3), ("tif", 3), ("ppm", 3), ("png", 4)],
)
def test_the_range_of_deep_photos_is_kept(tmp_path, bits, suffix, bands):
    shares = np.dstack([RAMP, RAMP / 2, 1 - RAMP][:bands])
    values = (shares[..., ::-1] * (2**bits - 1)).round().astype("u2")
    if bands == 4:
        values = np.dstack([values, np.full(RAMP.shape, 65535, "u2")])
    found = with_range(album_of(tmp_path, [values], suffix), ImageFormat(16, 64, min(bands, 3)))
    assert found.white_level == 2**bits - 1
    pixels = read_image(tmp_path / f"000.{suffix}", found)
    np.testing.assert_allclose(pixels, shares * 255, atol=1)
    with Image.open(tmp_path / f"000.{suffix}") as picture:
        np.testing.assert_array_equal(decode_picture(picture, found), pixels)


def test_the_range_rests_on_every_training_photo_but_on_no_stuck_pixel(tmp_path, caplog):
    images = [ramp(1000) for _ in range(200)]
    images[1], images[199] = ramp(4000), ramp(60_000)
    images[2][0, 0] = 65535
    album = album_of(tmp_path, images)
    assert with_range(album, GREY).white_level == 65535
    assert "199.png reach 60000" in caplog.text
    album.photos[199] = Photo("199.png", "a", 2)
    assert with_range(album, GREY).white_level == 4095
    assert with_range(album, ImageFormat(8, 8, 1, white_level=7)).white_level == 7
    assert with_range(album_of(tmp_path, [ramp(15, "u1")]), GREY) == GREY


def test_sixteen_bits_round_as_in_earlier_runs():
    values = np.arange(65536, dtype="u2").reshape(256, 256)
    pixels = decode(encoded(Image.fromarray(values)), ImageFormat(256, 256, 1, white_level=65535))
    np.testing.assert_array_equal(pixels[..., 0], (values.astype(int) + 128) // 257)


@pytest.mark.parametrize("orientation", [3, 6])
def test_deep_colour_is_turned_upright_once(orientation):
    body = np.dstack([ramp(4095)] * 3).tobytes()
    deep = tiff(body, 16, 3, 2, {274: orientation})
    plain = tiff(ramp(255, "u1").tobytes(), 8, more={274: orientation})
    image_format = ImageFormat(16, 16, 1, white_level=4095)
    np.testing.assert_allclose(decode(deep, image_format), decode(plain, image_format), atol=1)


PACKED = b"".join((a * 4096 + b).to_bytes(3) for a, b in ramp(4095).reshape(-1, 2).tolist())
WITH_ALPHA = np.dstack([ramp(255, "u1"), np.full(RAMP.shape, 255, "u1")]).tobytes()
RAMPS = {
    "16-bit PGM": b"P5 64 16 65535\n" + ramp(65535, ">u2").tobytes(),
    "10-bit PGM": b"P5 64 16 1023\n" + ramp(1023, ">u2").tobytes(),
    "text PGM": b"P2 64 16 1023\n" + b"".join(b"%d " % value for value in ramp(1023).flat),
    "12-bit TIFF": tiff(PACKED, 12),
    "white is zero": tiff((65535 - ramp(65535)).tobytes(), 16, photometric=0),
    "alpha": tiff(WITH_ALPHA, 8, 2, more={338: 2}),
    "premultiplied alpha": tiff(WITH_ALPHA, 8, 2, more={338: 1}),
    "undeclared alpha": tiff(WITH_ALPHA, 8, 2),
}


@pytest.mark.parametrize("name", RAMPS)
def test_a_ramp_runs_from_black_to_white(name):
    np.testing.assert_allclose(decode(RAMPS[name], GREY)[..., 0], RAMP * 255, atol=1)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(
    ("colour", "backdrop"), [((255, 255, 255), 0), ((255, 240, 90), 0), ((20, 20, 160), 255)]
)
def test_a_drawing_lies_on_what_shows_it(mode, colour, backdrop):
    content = encoded(Image.fromarray(drawing(colour)).convert(mode))
    pixels = decode(content, ImageFormat(64, 64, 1))
    assert pixels[0, 0, 0] == backdrop and np.ptp(pixels) > 200
    assert decode(content, ImageFormat(64, 64, 1, adaptive_backdrop=False))[0, 0, 0] == 255


def test_a_pale_cut_out_photo_lies_on_white():
    mug = np.dstack([NOISE[..., :3] // 3 + 170, np.pad(np.full((40, 40), 255, "u1"), 12)])
    assert decode(encoded(Image.fromarray(mug)), ImageFormat(64, 64, 1))[0, 0, 0] == 255


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(options):
    whole = encoded(Image.fromarray(NOISE[..., :3]), "JPEG", quality=95, **options)
    image_format = ImageFormat(64, 64, 3)
    for lost in 1, 2:
        assert np.array_equal(decode(whole[:-lost], image_format), decode(whole, image_format))
    markers = [match.start() for match in re.finditer(rb"\xff[\xc4\xd0-\xd7]", whole)]
    for kept in len(whole) - 12, len(whole) // 2, markers[-1], markers[-1] + 2:
        with pytest.raises(BareflowError, match="damaged"):
            decode(whole[:kept], image_format)
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b'<?xml version="1.0"?>\n<svg/>', "SVG"),
        (bytes(128) + b"DICM", "DICOM"),
        (encoded(Image.fromarray(NOISE), "JPEG2000"), "JPEG2000"),
        (tiff(bytes(16 * 64 * 14), 16, 7), "TIFF with an unusual"),
        (tiff(bytes(16 * 64 * 8), 64, more={339: 3}), "TIFF with an unusual"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsupported_kind_is_named(content, kind):
    with pytest.raises(BareflowError, match=f"{kind}.*not supported"):
        decode(content, GREY)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([(40, 640)] * 3, (40, 640)),
        ([(500, 30), (640, 40), (900, 50)], (667, 40)),
        ([(40, 640), (640, 40)], (224, 224)),
        ([(270, 480)], (224, 224)),
    ],
)
def test_strips_keep_their_shape(tmp_path, sizes, expected):
    album = album_of(tmp_path, [np.zeros(size, "u1") for size in sizes])
    assert album_format(album).shape[:2] == expected


def test_sizes_fit_a_network_at_a_bounded_cost():
    assert fitted_size(50, 100, 16, 64) == (50, 64)
    assert fitted_size(28, 28, 96, 224) == (96, 96)
    assert fitted_size(40, 640, 96, 224) == (96, 1536)
    assert fitted_size(640, 40, 16, 64) == (512, 32)
    assert fitted_size(1, 60_000, 16, 64) == (16, 1024)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_one_colour_photo_keeps_the_colour(tmp_path, suffix):
    images = [NOISE[:8, :8, 0]] * 200
    assert album_format(album_of(tmp_path, images, suffix)).channels == 1
    images[1] = NOISE[:8, :8, :3]
    assert album_format(album_of(tmp_path, images, suffix)).channels == 3


def test_an_arrays_last_band_is_alpha_only_if_it_looks_it():
    data = from_arrays(([drawing((0, 0, 0)), drawing((9, 9, 9))], [0, 1]))
    assert data.train.inputs[:][0, 0, 0].tolist() == [255, 255, 255]
    stain = np.where(NOISE < 60, NOISE, 0)
    for image in NOISE, NOISE[..., :2], stain, np.dstack([NOISE[..., :3], stain[..., 0] * 0]):
        with pytest.raises(BareflowError, match=rf"images\[\.\.\., :{image.shape[2] - 1}\]"):
            from_arrays(([image, image[::-1]], [0, 1]))


def test_inputs_of_another_polarity_or_range_are_remarked_on():
    rings = np.array([drawing((shade, 0, 0))[..., :1] for shade in range(200, 256)])
    usual = json.loads(json.dumps(appearance_of(rings)))
    assert [unlike(usual, ring) for ring in rings] == [None] * len(rings)
    assert unlike(usual, 255 - rings[0]).startswith("is dark on light")
    assert unlike(appearance_of(255 - rings), rings[0]).startswith("is light on dark")
    assert "up to 12, and the training images reach" in unlike(usual, rings[0] // 16)
    assert "only up to 15" in unlike(appearance_of(rings // 16), rings[0])
    assert "blank" in unlike(usual, np.full_like(rings[0], 255))
    photos = [np.roll(NOISE[..., :3], shift, 0) for shift in range(20)]
    assert unlike(appearance_of(photos), 255 - photos[0]) is None


@pytest.mark.parametrize(
    "image_format",
    [
        ImageFormat(20, 30, 3, white_level=4095),
        ImageFormat(30, 20, 1, None, "bicubic"),
        ImageFormat(20, 20, 3, white_level=65535, adaptive_backdrop=False),
    ],
)
def test_the_export_page_prepares_images_as_predict_does(tmp_path, monkeypatch, image_format):
    monkeypatch.chdir(tmp_path)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(NOISE[..., :3]).resize((700, 900)).save("photo.jpg", exif=exif)
    Image.fromarray(ramp(4095)).save("turned.png", exif=exif)
    Image.fromarray(drawing((255, 255, 255))).convert("P").save("palette.png")
    mug = np.dstack([NOISE[..., :3] // 3 + 170, drawing((0, 0, 0))[..., 3] // 2 + 127])
    deep = NOISE[..., :3].astype("u2") * 16
    album_of(tmp_path, [NOISE, mug, drawing((255, 255, 255)), drawing((0, 0, 0)), deep, deep * 16])
    page = (Path(__file__).parents[2] / "docs/export.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    for file in tmp_path.iterdir():
        prepared = names["prepare"](file, asdict(image_format))
        np.testing.assert_array_equal(prepared, read_image(file, image_format), file.name)
