"""A trained model as its users hold it: files or arrays in, class names out."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from .. import datasets, engine
from ..engine.data import one_ahead
from ..engine.store.migrations import Record
from ..errors import BareflowError
from ..recipes import RunSpec
from ..reports import console
from .exporting import export
from .given_images import Image, each_image, pixels_of

Item = TypeVar("Item")


@dataclass(frozen=True)
class Prediction:
    classes: tuple[str, ...] = field(repr=False)
    probabilities: np.ndarray

    @property
    def name(self) -> str:
        """The likeliest class."""
        return self.classes[self.probabilities.argmax()]

    def top(self, k: int) -> list[tuple[int, str, float]]:
        """Index, name and probability of the `k` likeliest classes."""
        ranked = np.argsort(-self.probabilities, kind="stable")[:k]
        return [(int(i), self.classes[i], float(self.probabilities[i])) for i in ranked]


@dataclass(frozen=True)
class Model:
    classifier: engine.Classifier
    image_format: datasets.ImageFormat
    checkpoint: str
    """Which weights these are, in words."""
    record: Record = field(default_factory=dict, repr=False)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.classifier.classes

    def predict(self, images: Image | Iterable[Image], flip: bool = False) -> list[Prediction]:
        """One prediction for each image, given alone or with others, of any size.

        An image is a path, a file's bytes, a Pillow image, or a uint8 array [h, w] or
        [h, w, 1 to 4 channels]. An array [n, h, w] or [n, h, w, channels] is n images.
        """
        batches = one_ahead(
            lambda batch: [pixels_of(image, self.image_format) for image in batch],
            self._batches(each_image(images, self.image_format)),
        )
        return [prediction for batch in batches for prediction in self._predict(batch, flip)]

    def predict_files(
        self, paths: Iterable[str | os.PathLike[str]], flip: bool = False
    ) -> Iterator[tuple[Path, Prediction | datasets.Skipped]]:
        """Stream over files and folders. A file that cannot be read comes with its reason."""
        read = datasets.read_images(datasets.find_images(paths), self.image_format)
        for batch in self._batches(read):
            sound = [image for _, image in batch if isinstance(image, np.ndarray)]
            predictions = iter(self._predict(sound, flip))
            for path, image in batch:
                yield path, image if isinstance(image, datasets.Skipped) else next(predictions)

    def evaluate(
        self,
        data: str | os.PathLike[str] | None = None,
        split: str | None = None,
        flip: bool = False,
    ) -> engine.Score:
        """Score one of the run's own splits or, given `data`, any labelled images."""
        chosen = self._own_split(data, split) if data is None or split else None
        if chosen is None:
            assert data is not None
            chosen, _ = datasets.load_for_scoring(
                data, image_format=self.image_format, classes=self.classes, split=split
            )
        with console.bar(f"Scoring {chosen.name}", len(chosen)) as advance:
            return self.classifier.evaluate(chosen, flip, after_batch=advance)

    def export(self, format: str, output: str | os.PathLike[str], overwrite: bool = False) -> None:
        """`format` is saved_model, tflite, onnx or safetensors."""
        export(self.classifier, self.image_format, format, Path(output).expanduser(), overwrite)

    def _own_split(
        self, moved: str | os.PathLike[str] | None, name: str | None
    ) -> datasets.Split | None:
        """The split as the run made it. None if `moved` is other data than the run's."""
        if "spec" not in self.record:
            if moved:
                return None
            raise BareflowError("This run does not say where its data is. Name it with --data.")
        spec = RunSpec.from_stored(self.record["spec"])
        source = moved or str(spec.data)
        if name == "all":
            return datasets.load_for_scoring(
                source, image_format=self.image_format, classes=self.classes, split=name
            )[0]
        rule, seed = spec.split_rule, spec.split_seed
        try:
            data = datasets.load(source, image_format=self.image_format, rule=rule, seed=seed)
            if data.fingerprint != self.record["data_fingerprint"]:
                raise BareflowError(f"{source} has changed since the run split it.")
        except BareflowError as error:
            if moved:
                return None
            cause = str(error).splitlines()[0]
            raise BareflowError(f"{cause}\nName the images to score with --data.") from None
        splits = {s.name: s for s in (data.test, data.validation, data.train) if s is not None}
        if name and name not in splits:
            raise BareflowError(f"This run has no {name} split, only {', '.join(splits)}.")
        return splits[name or next(iter(splits))]

    def _predict(self, images: list[np.ndarray], flip: bool) -> list[Prediction]:
        if not images:
            return []
        scores = self.classifier.log_probabilities(np.stack(images), flip)
        return [Prediction(self.classes, row) for row in np.exp(scores)]

    def _batches(self, items: Iterable[Item]) -> Iterator[list[Item]]:
        remaining = iter(items)
        while batch := list(islice(remaining, self.classifier.batch_size)):
            yield batch
