"""Which vector instructions the CPU has."""

import re
from functools import cache
from pathlib import Path


@cache
def vector_instructions() -> tuple[str, ...]:
    listing = Path("/proc/cpuinfo")
    text = listing.read_text() if listing.exists() else ""
    return tuple(sorted(set(re.findall(r"\b(?:avx2|avx512f|avx512_bf16|amx_bf16|sve)\b", text))))
