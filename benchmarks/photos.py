"""Time reading 12-megapixel JPEGs, beside Keras's `image_dataset_from_directory`.

    python benchmarks/photos.py

Each measurement runs in its own process with an empty cache, and the two sides take turns.
Imports are not timed. The first pass includes listing the folder and, for us, filling the cache.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
from absl import app, flags
from PIL import Image

from bareflow import datasets

PHOTOS = flags.DEFINE_integer("photos", 200, "Photos in the larger folder.", lower_bound=20)
REPEATS = flags.DEFINE_integer("repeats", 3, "Runs of each side.", lower_bound=1)
IMAGE_SIZE = flags.DEFINE_integer("image_size", 224, "Side that photos are stretched to.")
MEASURE = flags.DEFINE_enum("measure", None, ["bareflow", "keras", "heap"], "Run one, as a child.")
FOLDER = flags.DEFINE_string("folder", None, "The photos for --measure.")
BATCH = 32

Epoch = Callable[[], int]  # reads every batch and returns the number of images


def make_photos(folder: Path, count: int) -> None:
    """Blotches with grain, about 3 MB each like a phone's. Trailing bytes make each file unique."""
    generator = np.random.default_rng(0)
    blotches = Image.fromarray(generator.integers(0, 224, (60, 80, 3), np.uint8))
    pixels = np.asarray(blotches.resize((4000, 3000), Image.Resampling.BICUBIC)).clip(0, 224)
    pixels = pixels + generator.integers(0, 16, (3000, 4000, 1), np.uint8)
    with tempfile.TemporaryFile() as file:
        Image.fromarray(pixels).save(file, "JPEG", quality=90)
        file.seek(0)
        content = file.read()
    for number in range(count):
        path = folder / f"class{number % 2}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content + number.to_bytes(4))


def open_with_bareflow(folder: str) -> Epoch:
    image_format = datasets.ImageFormat(IMAGE_SIZE.value, IMAGE_SIZE.value, 3)
    data = datasets.load(folder, image_format=image_format, rule=datasets.SplitRule(validation=0))

    def epoch() -> int:
        order = np.random.default_rng().permutation(len(data.train))
        batches = np.split(order, range(BATCH, len(order), BATCH))
        return sum(len(data.training_inputs(batch, seed=0, epoch=0)) for batch in batches)

    return epoch


def open_with_keras(folder: str) -> Epoch:
    import keras

    batches = keras.utils.image_dataset_from_directory(
        folder, image_size=(IMAGE_SIZE.value,) * 2, batch_size=BATCH, verbose=False
    )
    return lambda: sum(len(images) for images, _ in batches)


def measure(what: str, folder: str) -> dict[str, float]:
    if what == "keras":
        import keras  # noqa: F401
    else:
        import filelock  # noqa: F401
        import pi_heif  # noqa: F401
        import pooch  # noqa: F401
        import rich.progress  # noqa: F401
    if what == "heap":
        tracemalloc.start()
        open_with_bareflow(folder)
        return {"heap": tracemalloc.get_traced_memory()[1] / 1e6}
    start = time.perf_counter()
    epoch = (open_with_keras if what == "keras" else open_with_bareflow)(folder)
    count = epoch()
    middle = time.perf_counter()
    epoch()
    end = time.perf_counter()
    assert count == len(list(Path(folder).glob("*/*.jpg")))
    return {"first": middle - start, "later": end - middle}


def measure_in_child(what: str, folder: Path) -> dict[str, float]:
    arguments = [f"--measure={what}", f"--folder={folder}", f"--image_size={IMAGE_SIZE.value}"]
    with tempfile.TemporaryDirectory() as cache:
        child = subprocess.run(
            [sys.executable, __file__, *arguments],
            env=os.environ | {"BAREFLOW_CACHE": cache},
            capture_output=True,
            text=True,
        )
    if child.returncode:
        sys.exit(child.stderr)
    return json.loads(child.stdout)


def compare(root: Path) -> None:
    few, many = root / "few", root / "many"
    make_photos(few, PHOTOS.value // 10)
    make_photos(many, PHOTOS.value)
    cases = [("bareflow", many), ("keras", many), ("bareflow", few)]
    rounds = [[measure_in_child(*case) for case in cases] for _ in range(REPEATS.value)]
    ours, theirs, tenth = (
        {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        for runs in zip(*rounds, strict=True)
    )

    megabytes = (many / "class0/0.jpg").stat().st_size / 1e6
    print(f"{PHOTOS.value} JPEGs of 4000×3000 ({megabytes:.1f} MB), medians of {REPEATS.value}\n")
    print("| Seconds | bareflow | Keras | Speed-up |\n|---|---|---|---|")
    for key, title in ("first", "First pass"), ("later", "Later epoch"):
        print(f"| {title} | {ours[key]:.4f} | {theirs[key]:.2f} | {theirs[key] / ours[key]:.1f}× |")
    print("\n| Photos | First pass, seconds | Peak Python heap while loading, MB |\n|---|---|---|")
    for count, folder, times in (PHOTOS.value // 10, few, tenth), (PHOTOS.value, many, ours):
        heap = measure_in_child("heap", folder)["heap"]
        print(f"| {count} | {times['first']:.2f} | {heap:.1f} |")


def main(_: list[str]) -> None:
    if MEASURE.value and FOLDER.value:
        print(json.dumps(measure(MEASURE.value, FOLDER.value)))
        return
    with tempfile.TemporaryDirectory() as root:
        compare(Path(root))


if __name__ == "__main__":
    app.run(main)
