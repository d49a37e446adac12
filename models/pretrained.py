"""Pretrained weights as timm publishes them on Hugging Face, read without PyTorch."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import tensorflow as tf

from .. import layers as L
from ..errors import BareflowError
from ..layers.base import VariableSpec
from ..preprocessing import ImageFormat, Normalization, Preprocessing
from ..retrying import with_retries
from .architecture import Pretrained
from .catalogue import PRETRAINED, create

log = logging.getLogger(__name__)

Weights = dict[str, np.ndarray]

CLASS_NAMES_REPOSITORY = "microsoft/resnet-50"
CLASS_NAMES_REVISION = "34c2154c194f829b11125337b98c8f5f9965ff19"
LONGEST_TIMEOUT = 86_400
"""In seconds. People set a huge one to mean none, and over 24 days overflows the system's poll."""
STATISTIC_NAMES = {"mean": "running_mean", "variance": "running_var"}


def imagenet_weights(name: str, head: bool = True) -> Weights:
    """A pretrained network's weights by variable path, downloaded once.

    Without `head`, the layer that scores ImageNet's classes is left out.
    """
    if name not in PRETRAINED:
        known = ", ".join(PRETRAINED)
        raise BareflowError(f"There are no ImageNet weights for {name}, only for {known}.")
    advice = "Give a copy of that file with --init=FILE, or train without it with --init=scratch."
    source = PRETRAINED[name]
    if head and not source.has_head:
        raise BareflowError(
            f"{name} was trained without labels, so it cannot name ImageNet's classes. Train it "
            "on your own photos first, or take a network that can, such as convnext_tiny."
        )
    file = _download(source.repository, source.revision, "model.safetensors", advice)
    weights = _from_timm(_read(file)[0], source, file)
    return weights if head else _without_head(weights)


def imagenet_classes() -> tuple[str, ...]:
    advice = "It holds ImageNet's class names."
    file = _download(CLASS_NAMES_REPOSITORY, CLASS_NAMES_REVISION, "config.json", advice)
    names = json.loads(file.read_bytes())["id2label"]
    return tuple(names[str(index)] for index in range(len(names)))


def read_start(file: Path, name: str) -> tuple[Weights, list[str] | None, Preprocessing | None]:
    """Starting weights for the network `name` from an export or from timm.

    With them come their classes and the preprocessing that they were trained with, where known.
    """
    tensors, metadata = _read(file)
    if "classes" in metadata:
        return tensors, json.loads(metadata["classes"]), stored_preprocessing(file)
    if source := PRETRAINED.get(name):
        return _without_head(_from_timm(tensors, source, file)), None, source.preprocessing
    return tensors, None, None


def holds_transformer(file: Path) -> bool:
    """Whether an export, or one of timm's files, has a patch embedding."""
    with _opened(file) as opened:
        names = opened.keys()
    return any(name.startswith(("backbone/patches/", "patch_embed.")) for name in names)


def stored_preprocessing(file: Path) -> Preprocessing | None:
    """What an export's weights were trained with, from its header alone. None for other files."""
    with _opened(file) as opened:
        metadata = opened.metadata() or {}
    if not {"input_shape", "normalization"} <= metadata.keys():
        return None
    try:
        if "image_format" in metadata:
            image_format = ImageFormat(**json.loads(metadata["image_format"]))
        else:  # Version 0.2.1 stored the shape alone, and had one way to read deep or clear images.
            height, width, channels = json.loads(metadata["input_shape"])
            image_format = ImageFormat(
                height, width, channels, white_level=65535, adaptive_backdrop=False
            )
        return Preprocessing(image_format, Normalization(**json.loads(metadata["normalization"])))
    except (ValueError, TypeError) as error:
        raise BareflowError(f"The preprocessing stored in {file} is damaged: {error}") from None


def _read(file: Path) -> tuple[Weights, dict[str, str]]:
    with _opened(file) as opened:
        names = opened.keys()
        return {name: opened.get_tensor(name) for name in names}, opened.metadata() or {}


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(file, "numpy") as opened:
            yield opened
    except (safetensors.SafetensorError, OSError, TypeError) as error:
        raise BareflowError(f"{file} is not a whole safetensors file: {error}") from None


def _without_head(weights: Weights) -> Weights:
    return {path: value for path, value in weights.items() if not path.startswith("head/")}


def _from_timm(tensors: Weights, source: Pretrained, file: Path) -> Weights:
    tensors = source.unpack(tensors)
    # Batch counts are bookkeeping, and Inception's auxiliary head only served its first training.
    unused = {k for k in tensors if not re.search(r"num_batches_tracked$|^AuxLogits\.", k)}
    net, weights = create(source.network, 1000), {}
    L.sketch(net, source.preprocessing.image_format.shape)
    for path, layer in L.walk(net):
        if path == "head" and not source.has_head:
            continue
        for spec in layer.variable_specs:
            key = source.published_name(f"{path}/{_tensor_name(spec)}")
            if key not in tensors:
                raise BareflowError(f"{file} lacks the tensor {key}, which {source.network} needs.")
            unused.remove(key)
            is_kernel = spec.role is L.Role.KERNEL
            weights[spec.path] = _our_kernel(tensors[key], spec) if is_kernel else tensors[key]
    if unused:
        raise BareflowError(f"{file} has the tensor {min(unused)}, which {source.network} lacks.")
    return weights


def _tensor_name(spec: VariableSpec) -> str:
    """A variable's own name in PyTorch's words: gamma is weight, and qkv_kernel is qkv_weight."""
    name = spec.path.rpartition("/")[2]
    if spec.role is L.Role.EMBEDDING:
        return name
    if spec.role is L.Role.STATISTIC:
        return STATISTIC_NAMES[name]
    part, underscore, _ = name.rpartition("_")
    return part + underscore + ("bias" if spec.role is L.Role.BIAS else "weight")


def _our_kernel(tensor: np.ndarray, spec: VariableSpec) -> np.ndarray:
    """PyTorch's [out, in, rows, columns] as [rows, columns, in, out]."""
    if tensor.ndim < 2:  # Not a kernel at all: building the network names the wrong shape.
        return tensor
    kernel = tf.transpose(tensor, [*range(2, tensor.ndim), 1, 0]).numpy()
    # timm stores some dense layers as convolutions.
    return kernel.reshape(-1, kernel.shape[-1]) if len(spec.shape) == 2 else kernel


def _download(repository: str, revision: str, file: str, advice: str) -> Path:
    import huggingface_hub  # Slow to import, and most runs need no download.

    def cached(revision: str) -> Path | None:
        found = huggingface_hub.try_to_load_from_cache(repository, file, revision=revision)
        return Path(found) if isinstance(found, str) else None

    # The copy on disk comes first: a run must not wait because of the network.
    if pinned := cached(revision):
        return pinned
    for name in "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT":
        seconds = getattr(huggingface_hub.constants, name)
        setattr(huggingface_hub.constants, name, min(seconds, LONGEST_TIMEOUT))
    download, other = (
        partial(huggingface_hub.hf_hub_download, repository, file, revision=revision),
        cached("main"),
    )
    try:
        return Path(
            download()
            if other or huggingface_hub.constants.HF_HUB_OFFLINE
            else with_retries(download)
        )
    except Exception as error:  # The client lets its transport's many error types through.
        problem = f"Could not download {file} from huggingface.co/{repository}"
        if other:
            log.warning("%s, so the copy of another revision is used: %s", problem, other)
            return other
        raise BareflowError(f"{problem} ({type(error).__name__}). {advice}") from error
