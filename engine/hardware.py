"""What the machine offers, and the parts of it that decide a result's last bits."""

import contextlib
import os
import platform
from typing import Any

import numpy as np
import tensorflow as tf

# No public call tells whether oneDNN is on: TF_ENABLE_ONEDNN_OPTS may be unset, or set too late.
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

from ..cpu import vector_instructions
from ..errors import BareflowError
from ..settings import PRECISIONS
from ..version import __version__


def compute_type(precision: str, reference: bool = False) -> tf.DType:
    if precision not in PRECISIONS:
        raise BareflowError(f"Precision is one of {', '.join(PRECISIONS)}, not {precision!r}.")
    if precision == "auto":
        return tf.bfloat16 if has_bfloat16() and not reference else tf.float32
    return tf.as_dtype(precision)


def has_bfloat16() -> bool:
    """Whether the device multiplies bfloat16 natively. Emulated, it is slower than float32."""
    if gpus():
        details = tf.config.experimental.get_device_details(gpus()[0])
        return details.get("compute_capability", (0, 0)) >= (8, 0)
    return IsMklEnabled() and bool({"avx512_bf16", "amx_bf16"} & set(vector_instructions()))


def gpus() -> list[tf.config.PhysicalDevice]:
    return tf.config.get_visible_devices("GPU")


def prefers_xla() -> bool:
    """On a GPU, XLA compiles the whole step. On a CPU that would lose oneDNN's convolutions."""
    return bool(gpus())


def prepare(threads: int | None = None) -> None:
    """Fix the thread count, which decides the order of sums, and let GPU memory grow on demand.

    Neither can change once TensorFlow has run an op. `environment` then tells what is in force.
    """
    with contextlib.suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(threads or _threads())
        for gpu in gpus():
            tf.config.experimental.set_memory_growth(gpu, True)


def environment() -> dict[str, Any]:
    return {
        "bareflow": __version__,
        "tensorflow": tf.__version__,
        "numpy": np.__version__,
        "device": "GPU" if gpus() else f"{platform.machine()} CPU",
        "instructions": " ".join(vector_instructions()),
        "oneDNN": IsMklEnabled(),
        "threads": _threads(),
    }


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    chosen = tf.config.threading.get_intra_op_parallelism_threads()
    return chosen or int(os.environ.get("TF_NUM_INTRAOP_THREADS", 0)) or cores or 1
