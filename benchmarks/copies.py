"""Count the pairs found in real data sets, and the share found of copies made from them.

python benchmarks/copies.py FOLDER_OF_REAL_DATA
"""

import gzip
import io
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from bareflow.datasets import ImageFormat, conform, read_image
from bareflow.datasets.copies import copy_groups, resembles, sketches
from bareflow.datasets.hashing import digests

SIDES = {"cifar10-jpeg/test": 32, "fruits-360/Test": 100}
SIDES |= {f"hard/{n}/test": 128 for n in ("blood-cells", "coffee-leaf", "cub-birds", "trashnet")}
CHANGES = {
    "JPEG 50": (1, Image.BICUBIC, "JPEG", 50),
    "3/4, JPEG 75": (0.75, Image.BICUBIC, "JPEG", 75),
    "1/2, PNG": (0.5, Image.BILINEAR, "PNG", 0),
    "1/2, JPEG 75": (0.5, Image.LANCZOS, "JPEG", 75),
    "2, WebP 75": (2, Image.BILINEAR, "WEBP", 75),
    "3/4, nearest": (0.75, Image.NEAREST, "PNG", 0),
}


def data_sets(root):
    idx = [file.read_bytes() for file in sorted(root.glob("mnist/*images*"))]
    digits = [np.frombuffer(gzip.decompress(each), np.uint8, offset=16) for each in idx]
    yield "mnist", np.concatenate(digits).reshape(-1, 28, 28, 1)
    for name, side in SIDES.items():
        files = sorted((root / name).glob("*/*"))
        yield name, np.stack([read_image(file, ImageFormat(side, side, 3)) for file in files])


def resaved(image, scale, method, kind, quality):
    picture, file = Image.fromarray(image.squeeze()), io.BytesIO()
    size = [int(side * scale) for side in picture.size]
    picture.resize(size, method).save(file, kind, quality=quality, method=0, compress_level=0)
    return conform(np.asarray(Image.open(file)), ImageFormat(*image.shape))


def search(images):
    """The grouping, the sketches, and the CPU time that they took."""
    rows, contents = np.arange(len(images)), digests(image.tobytes() for image in images)
    start = time.process_time()
    sketched = sketches(images, rows)
    return copy_groups(images, rows, sketched, contents), sketched, time.process_time() - start


def main(root):
    print("| Data | Images | Joined | By sketch | µs an image |", " | ".join(CHANGES), "|")
    print("|---" * (5 + len(CHANGES)) + "|")
    for name, images in data_sets(root):
        count = len(images)
        groups, sketched, seconds = search(images)
        cells = [name, f"{count:,}", np.sum(groups != np.arange(count))]
        cells += [resembles(sketched[::2], sketched[1::2]).sum(), round(seconds / count * 1e6)]
        sample = images[:: count // 50][:50]
        for change in CHANGES.values():
            groups = search(np.stack([*sample, *(resaved(each, *change) for each in sample)]))[0]
            cells.append(f"{np.mean(groups[:50] == groups[50:]):.0%}")
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
