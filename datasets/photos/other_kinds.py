"""Saying what a file is when it is not an image that can be read."""

import io
import re
from contextlib import suppress

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

# What turns up among photos and is unknown to Pillow.
_SIGNATURES = {
    "a PDF document": rb"%PDF",
    "a DICOM image": rb".{128}DICM",
    "a JPEG XL image": rb"\xff\x0a|....JXL ",
    "an OpenEXR image": rb"v/1\x01",
    "a Radiance HDR image": rb"#\?(RADIANCE|RGBE)",
    "a PAM image": rb"P7\n",
    "a camera's raw file": rb"....ftypcrx|FUJIFILMCCD|IIRO|IIU\x00",
    "a video": rb"....ftyp(isom|mp4|qt|M4V)|RIFF....AVI |\x1aE\xdf\xa3",
    "a NumPy array": rb"\x93NUMPY",
    "a zip archive": rb"PK\x03\x04",
    "a web page": rb"(?i)\s*<(!doctype html|html)",
    "an SVG drawing": rb"(\xef\xbb\xbf)?\s*(<.*)?<svg",
    "a Git LFS pointer": rb"version https://git-lfs",
}


def why_unopened(content: bytes) -> str:
    if kind := _kind_of(content):
        return f"it is {kind}, which is not supported; use an ordinary PNG or JPEG"
    return "it is not an image of a known kind, or is damaged"


def _kind_of(content: bytes) -> str | None:
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, content[:1024], re.DOTALL):
            return kind
    # Opening reads only the header, so no other program is started.
    with suppress(Exception), Image.open(io.BytesIO(content)) as picture:
        return f"an image in the {picture.format} format"
    for reader in TiffImageFile, JpegImageFile:
        try:
            reader(io.BytesIO(content))
        except Exception as error:  # Only its words tell a sound header from a broken one.
            if re.search("unknown pixel mode|cannot handle|samples per pixel", str(error)):
                return f"a {reader.format} with an unusual depth or number of bands"
    return None
