import itertools
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from bareflow.datasets import ImageFormat, Skipped, conform, find_images, read_image, read_images
from bareflow.datasets.photos import decoding
from bareflow.errors import BareflowError

FORMAT = ImageFormat(48, 64, 3)
COLOURS = np.array([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [120, 120, 120]]], np.uint8)
PICTURE = COLOURS.repeat(24, 0).repeat(32, 1)


def save(picture, path, kind, **options):
    # Registering the encoder's plug-in would also let it decode in the product's place.
    if kind == "HEIF":
        pillow_heif.encode(picture.mode, picture.size, picture.tobytes(), path, **options)
    else:
        picture.save(path, kind, **options)


def distance(first, second):
    return np.abs(first.astype(float) - second).mean()


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "CMYK", {}),
        ("JPEG", "RGB", {"exif": b"Exif\0\0garbled"}),
        ("PNG", "P", {}),
        *[(kind, "RGB", {}) for kind in ("PNG", "WEBP", "BMP", "GIF", "TIFF", "HEIF", "AVIF")],
    ],
)
def test_each_kind_is_read_whatever_its_extension(tmp_path, kind, mode, options):
    picture = Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE)
    save(picture, tmp_path / "a [1], é猫.JPG", kind, quality=95, **options)
    (path,) = find_images([tmp_path])
    assert distance(read_image(path, FORMAT), PICTURE) < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(tmp_path, kind, orientation):
    across = PICTURE.swapaxes(0, 1)
    stored = [PICTURE, PICTURE[:, ::-1], PICTURE[::-1, ::-1], PICTURE[::-1]]
    stored += [across, across[::-1], across[::-1, ::-1], across[:, ::-1]]
    exif = Image.Exif()
    exif[0x0112] = orientation
    save(Image.fromarray(stored[orientation - 1]), tmp_path / "a", kind, exif=exif.tobytes())
    assert distance(read_image(tmp_path / "a", FORMAT), PICTURE) < 6
    assert decoding.read_header(tmp_path / "a") == (48, 64, False)


def test_heic_is_read_without_the_encoders_package(tmp_path):
    save(Image.fromarray(PICTURE), tmp_path / "a.heic", "HEIF", quality=95)
    program = """
import sys
sys.modules["pillow_heif"] = None
from bareflow.datasets import ImageFormat, read_image
sys.stdout.buffer.write(read_image(sys.argv[1], ImageFormat(48, 64, 3)).tobytes())
"""
    pixels = subprocess.check_output([sys.executable, "-c", program, tmp_path / "a.heic"])
    assert distance(np.frombuffer(pixels, np.uint8), PICTURE.ravel()) < 4


def test_real_photos_in_all_orientations(real_data):
    images = [image for _, image in read_images(find_images([real_data / "exif"]), FORMAT)]
    assert len(images) == 8
    assert max(distance(image, images[0]) for image in images) < 4


def test_grey_and_colour_convert_both_ways(tmp_path):
    grey = cv2.cvtColor(PICTURE, cv2.COLOR_RGB2GRAY)[..., None]
    cv2.imwrite(str(tmp_path / "grey.jpg"), grey)
    assert distance(read_image(tmp_path / "grey.jpg", FORMAT), grey.repeat(3, 2)) < 1
    assert distance(conform(PICTURE, ImageFormat(48, 64, 1)), grey) < 0.5


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_sixteen_bits_are_scaled(tmp_path, channels, suffix):
    pixels = PICTURE[..., :channels]
    # The 20 rounds away, and makes a value's low byte differ from its high one.
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), pixels[..., ::-1].astype(np.uint16) * 257 + 20)
    assert distance(read_image(tmp_path / f"a.{suffix}", FORMAT), pixels) == 0


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_laid_on_white(tmp_path, mode):
    black = np.zeros((1, 3, 4), np.uint8)
    black[..., 3] = 0, 128, 255
    Image.fromarray(black).convert(mode).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png", ImageFormat(1, 3, 1)).ravel().tolist() == [255, 127, 0]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "HEIF", "AVIF"])
def test_cut_off_files_are_refused(tmp_path, kind):
    path = tmp_path / "a"
    save(Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), "u1")), path, kind)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(BareflowError, match="damaged"):
        read_image(path, FORMAT)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(("side", "reason"), [(30_000, "250 million"), (14_200, "cut off")])
def test_the_pixel_limit_lies_above_phone_photos(tmp_path, side, reason):
    Image.new("1", (1, 1)).save(tmp_path / "a.png")
    content = bytearray((tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = zlib.crc32(content[12:29]).to_bytes(4)
    (tmp_path / "a.png").write_bytes(content[:43])
    with pytest.raises(BareflowError, match=reason):
        read_image(tmp_path / "a.png", FORMAT)


@pytest.mark.parametrize(
    "image_format", [ImageFormat(20, 30, 1), ImageFormat(90, 70, 3, 0.9, "bicubic")]
)
def test_files_and_arrays_agree(make_photos, image_format):
    path = make_photos(["a.png"], size=(50, 61)) / "a.png"
    array = cv2.imread(str(path))[..., ::-1]
    np.testing.assert_array_equal(read_image(path, image_format), conform(array, image_format))


def test_shrinking_is_antialiased():
    stripes = np.tile(np.array([255, 0, 0], np.uint8), (90, 30))
    assert distance(conform(stripes, ImageFormat(10, 10, 1)), 85) < 3


def test_reduced_decoding_stays_close_to_full_decoding(tmp_path):
    Image.fromarray(PICTURE).resize((1603, 1301)).save(tmp_path / "a.jpg")
    full = conform(cv2.imread(str(tmp_path / "a.jpg"))[..., ::-1], FORMAT)
    assert distance(read_image(tmp_path / "a.jpg", FORMAT), full) < 1


@pytest.mark.parametrize(("side", "decoded"), [(48, 400), (300, 800), (600, 1600)])
def test_a_large_jpeg_is_decoded_smaller_but_with_detail_to_spare(
    tmp_path, monkeypatch, side, decoded
):
    Image.new("L", (1600, 1600)).save(tmp_path / "a.jpg")
    monkeypatch.setattr(decoding, "conform_picture", lambda picture, _: picture.size)
    assert read_image(tmp_path / "a.jpg", ImageFormat(side, side, 1)) == (decoded, decoded)


def test_other_kinds_that_pillow_knows_are_refused(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.jpg", "PCX")
    with pytest.raises(BareflowError, match="in the PCX format, which is not supported"):
        read_image(tmp_path / "a.jpg", FORMAT)


def test_a_thin_strip_is_cropped_at_its_centre():
    strip = np.zeros((1, 60_000), np.uint8)
    strip[:, 29_990:30_010] = 200
    assert np.all(conform(strip, ImageFormat(224, 224, 1, 0.875)) == 200)


@pytest.mark.parametrize(
    ("model", "image_format"),
    [
        ("inception_v3.tv_in1k", ImageFormat(299, 299, 3, 0.875, "bicubic")),
        ("vgg16.tv_in1k", ImageFormat(224, 224, 3, 0.875)),
        ("resnet18.a1_in1k", ImageFormat(224, 224, 3, 0.95, "bicubic")),
        ("resnet50.a1_in1k", ImageFormat(224, 224, 3, 0.95, "bicubic")),
    ],
)
def test_crops_equal_timms(real_data, model, image_format):
    folder = real_data / "imagenet-reference"
    reference = np.load(folder / f"{model}.npz")
    crops = [read_image(folder / "images" / name, image_format) for name in reference["files"][:2]]
    np.testing.assert_array_equal(crops, reference["crops"])


def test_finding_and_reading_goes_on_past_bad_files(make_photos):
    root = make_photos(["b/2.png", "b/no-suffix", "a.png", ".git/x.png", "__MACOSX/y.png"])
    for name in "Thumbs.db", "notes.txt", "README", "._a.png", "c.jpg":
        (root / name).touch()
    (root / "b/loop").symlink_to(root)
    (root / "b/self").symlink_to("self")
    results = dict(read_images(find_images([root, root / "gone.png"]), FORMAT))
    names = [str(path.relative_to(root)) for path in results]
    assert names == ["a.png", "b/2.png", "b/no-suffix", "c.jpg", "gone.png"]
    reasons = [result.reason for result in results.values() if isinstance(result, Skipped)]
    assert reasons == ["the file is empty", "no such file or directory"]


def test_reading_looks_only_a_little_ahead(pets):
    paths = itertools.repeat(pets / "cat/0.png", 1000)
    next(read_images(paths, FORMAT))
    assert len(list(paths)) > 950
