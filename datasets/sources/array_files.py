"""Files that hold a whole data set as arrays: IDX, CIFAR-10's binary version and .npz."""

import gzip
import math
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...errors import BareflowError
from ..examples import TEST, TRAIN, VALIDATION, some
from .arrays import Pair

IDX_FILE = re.compile(r"(train|t10k|test)-(images|labels)[-.]idx\d-ubyte(\.gz)?$")
CIFAR_FILE = re.compile(r"(data_batch_\d|test_batch)\.bin")
CIFAR_CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
_CIFAR_TRAINING = [f"data_batch_{number}.bin" for number in range(1, 6)]
_NPZ_SIDES = {"train": TRAIN, "test": TEST} | dict.fromkeys(
    ("val", "valid", "validation"), VALIDATION
)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    damage = EOFError, ValueError, struct.error, zlib.error, gzip.BadGzipFile
    try:
        yield
    except (*damage, tarfile.TarError, zipfile.BadZipFile) as error:
        detail = str(error).partition("\n")[0].rstrip(":")
        raise BareflowError(
            f"{path} is cut off or damaged ({detail}).\nCopy or download it again."
        ) from None
    except OSError as error:
        raise BareflowError(f"Cannot read {path}: {error.strerror}.") from None


def read_idx(folder: Path) -> dict[int, Pair]:
    return {
        side: (_idx_array(images), _idx_array(labels))
        for side, (images, labels) in _idx_files(folder).items()
    }


def idx_shape(folder: Path) -> tuple[int, ...]:
    path = next(iter(_idx_files(folder).values()))[0]
    with _reading(path):
        return _idx_header(_idx_bytes(path, 20))


def _idx_files(folder: Path) -> dict[int, tuple[Path, Path]]:
    found: dict[int, dict[str, Path]] = {}
    for path in sorted(folder.iterdir()):
        if (match := IDX_FILE.search(path.name)) and path.is_file() and path.name[0] != ".":
            files = found.setdefault(TRAIN if match[1] == "train" else TEST, {})
            other = files.setdefault(match[2], path)
            if not other.name.startswith(path.name[: match.end(2)]):
                raise BareflowError(
                    f"{folder} holds both {other.name} and {path.name}. Give each set a folder."
                )
    for files in found.values():
        for kind in {"images", "labels"} - set(files):
            (present,) = files.values()
            raise BareflowError(f"{present} has no file of {kind} beside it. Put that in {folder}.")
    return {side: (found[side]["images"], found[side]["labels"]) for side in sorted(found)}


def _idx_bytes(path: Path, count: int = -1) -> bytes:
    with path.open("rb") as file:
        # Browsers unpack a download and may leave it named .gz.
        return (gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file).read(count)


def _idx_header(content: bytes) -> tuple[int, ...]:
    if len(content) < 4 or content[:3] != b"\0\0\x08":
        raise ValueError("it does not start like an IDX file of bytes")
    return struct.unpack_from(f">{content[3]}I", content, 4)


def _idx_array(path: Path) -> np.ndarray:
    with _reading(path):
        content = _idx_bytes(path)
        shape = _idx_header(content)
        values = np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape))
        if values.size != math.prod(shape):
            raise ValueError(f"it holds {values.size:,} of {math.prod(shape):,} values")
        return values.reshape(shape)


def read_cifar(path: Path) -> dict[int, Pair]:
    """From the archive or its unpacked folder. A record is a label, then three colour planes."""
    with _reading(path):
        batches = dict(_cifar_batches(path))
    if not batches:
        raise BareflowError(f"{path} is not CIFAR-10's binary version. Unpack it; name the folder.")
    for name, content in batches.items():
        with _reading(path / name):
            if not content or len(content) % 3073:
                raise ValueError("it does not hold a whole number of images")
    parts = {}
    for side, names in (TRAIN, _CIFAR_TRAINING), (TEST, ["test_batch.bin"]):
        missing = [name for name in names if name not in batches]
        if missing and missing != names:
            raise BareflowError(f"{path} lacks {some(missing)}. Copy or download it again.")
        if not missing:
            records = np.frombuffer(b"".join(map(batches.pop, names)), np.uint8).reshape(-1, 3073)
            images = np.stack(np.split(records[:, 1:], 3, axis=1), axis=-1)
            parts[side] = images.reshape(-1, 32, 32, 3), records[:, 0].copy()
    return parts


def _cifar_batches(path: Path) -> Iterator[tuple[str, bytes]]:
    if path.is_dir():
        for file in path.iterdir():
            if CIFAR_FILE.fullmatch(file.name):
                yield file.name, file.read_bytes()
        return
    with tarfile.open(path) as archive:
        for member in archive:
            name = Path(member.name).name
            if CIFAR_FILE.fullmatch(name) and (stream := archive.extractfile(member)):
                yield name, stream.read()


def read_npz(path: Path) -> dict[int, Pair]:
    with _reading(path), zipfile.ZipFile(path) as archive:
        return {
            side: (_npz_array(archive, images), _npz_array(archive, labels))
            for side, (images, labels) in _npz_members(archive).items()
        }


def npz_shape(path: Path) -> tuple[int, ...]:
    with _reading(path), zipfile.ZipFile(path) as archive:
        return _npy_header(archive, next(iter(_npz_members(archive).values()))[0])[0]


def _npz_members(archive: zipfile.ZipFile) -> dict[int, tuple[str, str]]:
    members = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
    found = {}
    for word, side in _NPZ_SIDES.items():
        pair = [members[key] for key in (f"x_{word}", f"y_{word}") if key in members]
        if len(pair) == 1:
            raise BareflowError(f"{archive.filename} must hold both x_{word} and y_{word}.")
        if pair:
            found[side] = pair[0], pair[1]
    if not found:
        raise BareflowError(
            f"{archive.filename} holds {some(list(members))}.\n"
            "Name the arrays x_train and y_train, and optionally x_val, y_val, x_test and y_test."
        )
    return dict(sorted(found.items()))


def _npy_header(archive: zipfile.ZipFile, member: str) -> tuple[tuple[int, ...], bool, np.dtype]:
    with archive.open(member) as file:
        if np.lib.format.read_magic(file) == (1, 0):
            return np.lib.format.read_array_header_1_0(file)
        return np.lib.format.read_array_header_2_0(file)


def _npz_array(archive: zipfile.ZipFile, member: str) -> np.ndarray:
    if _npy_header(archive, member)[2].hasobject:
        raise BareflowError(
            f"{member} in {archive.filename} is a pickle, which could run code when read.\n"
            "Save it as an array of numbers or strings."
        )
    with archive.open(member) as file:
        return np.lib.format.read_array(file, allow_pickle=False)
