"""Writing a classifier in formats that run without bareflow."""

import json
import os
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import safetensors.numpy
import tensorflow as tf

from ..engine.classifier import Classifier
from ..engine.weights import weights_of
from ..errors import BareflowError
from ..files import sync
from ..layers.speedups.rewrites import speed_up

ONNX_OPSET = 18


def export(classifier: Classifier, format: str, output: Path, overwrite: bool = False) -> None:
    """Write `output` whole, or not at all."""
    if format not in WRITERS:
        raise BareflowError(f"The format is one of {', '.join(WRITERS)}, not {format!r}.")
    if output.is_dir() and not (format == "saved_model" and (output / "saved_model.pb").exists()):
        raise BareflowError(f"{output} is a folder, and is left alone. Give --output a new name.")
    if output.exists() and not overwrite:
        raise BareflowError(f"{output} exists. Give --output a new name, or add --overwrite.")
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".bareflow-", dir=output.parent.resolve()) as folder:
        partial = Path(folder, "model")
        try:
            WRITERS[format](classifier, partial)
        except (tf.errors.OpError, safetensors.SafetensorError) as error:
            raise BareflowError(f"Could not write {output}: {error}") from error
        for path in (partial, *partial.rglob("*")):
            sync(path)
        if output.exists() and partial.is_dir():  # A folder cannot be renamed over another.
            output.rename(Path(folder, "old"))
        partial.replace(output)


def _serving_function(
    classifier: Classifier, fixed: bool = True
) -> tf.types.experimental.PolymorphicFunction:
    net = speed_up(classifier.net, training=False, fixed=fixed, on_cpu=False)

    def serve(images: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"probabilities": tf.nn.softmax(net(classifier.normalize(images)))}

    images = tf.TensorSpec((None, *classifier.net.input_shape), tf.uint8, name="images")
    return tf.function(serve, input_signature=[images], autograph=False)


def _metadata(classifier: Classifier) -> dict[str, str]:
    values = {"classes": classifier.classes, "input_shape": classifier.net.input_shape}
    return {name: json.dumps(value) for name, value in values.items()}


def _module(classifier: Classifier) -> tf.Module:
    module = tf.Module()
    module.serve = _serving_function(classifier)
    module.weights = list(module.serve.get_concrete_function().variables)
    return module


def _saved_model(classifier: Classifier, path: Path) -> None:
    module = _module(classifier)
    module.classes = tf.Variable(
        [os.fsencode(name) for name in classifier.classes], trainable=False
    )
    module.input_shape = tf.Variable(classifier.net.input_shape, trainable=False)
    tf.saved_model.save(module, str(path), signatures={"serving_default": module.serve})


def _tflite(classifier: Classifier, path: Path) -> None:
    module = _module(classifier)
    functions = [module.serve.get_concrete_function()]
    path.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions(functions, module).convert())
    # A zip archive appended to the model is how LiteRT's own tools attach label files.
    with zipfile.ZipFile(path, "a") as archive:
        for name, value in _metadata(classifier).items():
            archive.writestr(f"{name}.json", value)


def _onnx(classifier: Classifier, path: Path) -> None:
    try:
        import onnx
        import tf2onnx
    except ImportError:
        raise BareflowError('ONNX needs an extra. In the checkout: pip install ".[onnx]"') from None
    # The converter takes values that were worked out ahead for inputs. It folds variables itself.
    serve = _serving_function(classifier, fixed=False)
    model, _ = tf2onnx.convert.from_function(serve, serve.input_signature, opset=ONNX_OPSET)
    onnx.helper.set_model_props(model, _metadata(classifier))
    path.write_bytes(model.SerializeToString())


def _safetensors(classifier: Classifier, path: Path) -> None:
    normalization = json.dumps(asdict(classifier.normalization))
    metadata = _metadata(classifier) | {"normalization": normalization}
    path.write_bytes(safetensors.numpy.save(weights_of(classifier.net), metadata))


WRITERS: dict[str, Callable[[Classifier, Path], None]] = {
    "saved_model": _saved_model,
    "tflite": _tflite,
    "onnx": _onnx,
    "safetensors": _safetensors,
}
