"""The installed fonts that supply the characters which matplotlib's own font lacks."""

import contextlib
import functools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.font_manager import FontEntry, findSystemFonts, fontManager
from matplotlib.ft2font import FaceFlags, FT2Font, StyleFlags

log = logging.getLogger(__name__)


class FontChoice(NamedTuple):
    families: list[str]  # Matplotlib takes each character from the first that has it.
    lacking: frozenset[str]  # The characters that no font has.


def choose_fonts(text: str) -> FontChoice:
    own = FT2Font(str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")))
    wanted = frozenset(text)
    missing = wanted - _found(own, wanted)
    others = _search(missing) if missing else FontChoice([], missing)
    return FontChoice([own.family_name, *others.families], others.lacking)


@functools.cache  # A run writes its report many times, and should search and warn once.
def _search(missing: frozenset[str]) -> FontChoice:
    offers = [
        (_oddness(face), str(face.fname), face.face_index, _found(face, missing))
        for face in _installed_faces()
    ]
    families = []
    # The fullest font goes first, so that the names are in as few styles as may be.
    for _, file, index, found in sorted(offers, key=lambda offer: (-len(offer[3]), offer[:3])):
        if found & missing:
            # Under a name of its own, matplotlib cannot pick another file of the same family.
            families.append(f"{file}, face {index}")
            fontManager.ttflist.append(FontEntry(file, index, name=families[-1]))
            missing -= found
    if missing:
        log.warning(
            "No installed font has %s, so confusion.png numbers those classes and report.html "
            "names them. Install one: on Debian or Ubuntu, apt install fonts-noto-cjk for "
            "Chinese, Japanese and Korean, fonts-noto-core for most other scripts, or "
            "fonts-symbola for emoji.",
            " ".join(sorted(missing)[:5]),
        )
    return FontChoice(families, missing)


def _installed_faces() -> Iterator[FT2Font]:
    # Matplotlib's cached list would miss any font installed after it was made.
    for file in findSystemFonts():
        with contextlib.suppress(OSError, RuntimeError):  # It is unreadable or damaged.
            for index in range(FT2Font(file).num_faces):
                face = FT2Font(file, face_index=index)
                # Matplotlib draws only outlines, and Last Resort has a box for every character.
                outlines = face.scalable and FaceFlags.COLOR not in face.face_flags
                if outlines and "LastResort" not in face.family_name.replace(" ", ""):
                    yield face


def _found(face: FT2Font, characters: frozenset[str]) -> frozenset[str]:
    return frozenset(character for character in characters if face.get_char_index(ord(character)))


def _oddness(face: FT2Font) -> tuple[bool, ...]:
    """Least for a regular sans-serif face and, of a CJK font's faces, the Simplified Chinese."""
    words = face.family_name.split()
    slanted_or_bold = face.style_flags != StyleFlags.NORMAL
    return slanted_or_bold, face.style_name != "Regular", "Sans" not in words, "SC" not in words
