"""What a stored run's weights have learned from."""

import logging
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from .. import datasets
from ..engine.store.run_folder import RunFolder
from ..errors import BareflowError
from ..preprocessing import Preprocessing
from ..recipes import RunSpec

log = logging.getLogger(__name__)


def load_data(
    spec: RunSpec, source: datasets.Source | None = None, seen: datasets.Seen | None = None
) -> datasets.Dataset:
    return datasets.load(
        source or datasets.Source(str(spec.data), spec.part(datasets.Reading)),
        image_format=spec.image_format,
        rule=spec.split_rule,
        seed=spec.split_seed,
        group_by=spec.group_by,
        seen=seen,
    )


def inherited_by(folder: RunFolder) -> datasets.Seen | None:
    """What the weights that the run began from had seen, which shaped its split."""
    arrays = folder.read_trained_on()
    return datasets.Seen.from_arrays(arrays).inherited if arrays else None


def seen_by(folder: RunFolder, at_hand: datasets.Source) -> datasets.Seen | None:
    """A run of format 1 kept no list, so its data is split again: its own, or that at hand."""
    if arrays := folder.read_trained_on():
        return datasets.Seen.from_arrays(arrays)
    record = folder.read_record()
    image_format = Preprocessing.from_json(record["preprocessing"]).image_format
    spec = RunSpec.from_stored(record.get("spec", {})).with_format(image_format)
    sources = [at_hand]
    with suppress(BareflowError):
        sources += [datasets.Source(spec.data)] if spec.data else []
    for source in reversed(sources):
        with suppress(BareflowError):
            data = load_data(spec, source)
            if data.fingerprint == record["data_fingerprint"]:
                return data.seen
            if source is not at_hand:
                return _all_but_the_newer(spec, source, folder)
    log.warning(
        "%s does not say what it trained on, and that data is not at hand. If any of these images "
        "were among it, the score is too high.",
        folder.path,
    )
    return None


def _all_but_the_newer(spec: RunSpec, source: datasets.Source, folder: RunFolder) -> datasets.Seen:
    """The data has changed, so any of it may have trained that was there when the run began."""
    whole = replace(spec, validation=0, validate_on_first=0, test_share=0, max_images=0)
    data = load_data(replace(whole, equal_classes=False), source)
    assert data.seen
    began = next(folder.events(), {"time": math.inf})["time"]
    older = np.array([Path(path).stat().st_mtime < began for path in data.train.paths or ()])
    rows = np.flatnonzero(older) if older.any() else slice(None)
    return replace(data.seen, digests=data.seen.digests[rows], sketches=data.seen.sketches[rows])
