"""Telling a JPEG that lacks only its end marker from one that has lost pixels."""

import io
import re

from PIL import Image

_START, _START_OF_SCAN, _END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_FIRST_RESTART, _RESTART_COUNT = 0xD0, 8
# Any one pattern might happen to spell "the rest of this block is empty".
_NOISES = (b"\xaa" * 32, b"\x55" * 32, b"\xdb" * 32)


def with_end_marker(content: bytes) -> bytes | None:
    """The mended file, if every pixel is there: then no filler after it can change the picture."""
    body = content.removesuffix(b"\xff")
    if not (body.startswith(_START) and _reaches_the_finest_scan(body)):
        return None
    try:
        plain = _pixels(body + _END)
        restart = _next_restart(body)
        is_whole = all(_pixels(body + noise + restart + noise + _END) == plain for noise in _NOISES)
    except OSError:
        return None
    return body + _END if is_whole else None


def _next_restart(body: bytes) -> bytes:
    """After a cut at a restart marker, the decoder reads nothing until it meets the next one."""
    passed = re.findall(rb"\xff[\xd0-\xd7]", body.rpartition(_START_OF_SCAN)[2])
    return bytes([0xFF, _FIRST_RESTART + len(passed) % _RESTART_COUNT])


def _reaches_the_finest_scan(body: bytes) -> bool:
    """A progressive JPEG that is cut between two scans decodes without a fault, but blurred."""
    is_finished = {}
    for scan in body.split(_START_OF_SCAN)[1:]:
        header = scan[2 : int.from_bytes(scan[:2])]
        # Metadata can hold the marker's two bytes by chance.
        if header and len(header) == 2 * header[0] + 4:
            *components, _, last_coefficient, bit_positions = header[1:]
            for component in components[::2]:
                is_finished[component] = last_coefficient == 63 and bit_positions % 16 == 0
    return bool(is_finished) and all(is_finished.values())


def _pixels(content: bytes) -> bytes:
    return Image.open(io.BytesIO(content), formats=["JPEG"]).tobytes()
