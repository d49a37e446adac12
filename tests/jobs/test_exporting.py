import json
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from support import NOISY, write_photos

import bareflow
from bareflow import BareflowError, datasets, jobs

WITHOUT_BAREFLOW = """
import json, sys
sys.modules["bareflow"] = None
import numpy as np, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
output = model.signatures["serving_default"](images=np.load(sys.argv[2]))
classes = [name.decode() for name in model.classes.numpy()]
print(json.dumps([output["probabilities"].numpy().tolist(), classes]))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loading")
    photos = write_photos(folder / "photos", 60, 20, names=("猫", "dog", "cow"))
    jobs.train(jobs.plan(model=NOISY, data=str(photos), epochs=3, batch_size=8), folder / "small")
    return folder


@pytest.fixture(scope="module", params=["small", "pretrained"])
def model(request, folder):
    if request.param == "pretrained":
        jobs.train(
            jobs.plan(model="resnet18", data=str(folder / "photos"), epochs=2),
            folder / "pretrained",
        )
    return bareflow.load(folder / request.param, precision="float32")


def run_saved_model(path, images):
    np.save(path.with_name("images.npy"), images)
    arguments = [sys.executable, "-c", WITHOUT_BAREFLOW, path, path.with_name("images.npy")]
    return json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)


def run_tflite(path, images):
    interpreter = Interpreter(str(path))
    assert not any("NORM" in op["op_name"] for op in interpreter._get_ops_details())
    output = interpreter.get_signature_runner()(images=images)
    return output["probabilities"], json.loads(zipfile.ZipFile(path).read("classes.json"))


def run_onnx(path, images):
    assert not {"BatchNormalization", "Sqrt"} & {
        node.op_type for node in onnx.load(path).graph.node
    }
    session = onnxruntime.InferenceSession(path)
    classes = session.get_modelmeta().custom_metadata_map["classes"]
    return session.run(["probabilities"], {"images": images})[0], json.loads(classes)


@pytest.mark.parametrize(
    ("format", "runtime"),
    [("saved_model", run_saved_model), ("tflite", run_tflite), ("onnx", run_onnx)],
)
def test_an_export_matches_predict_in_its_own_runtime(model, folder, tmp_path, format, runtime):
    files = sorted(folder.glob("photos/*/*"))[::9]
    model.export(format, tmp_path / "model")
    images = np.stack([datasets.read_image(file, model.image_format) for file in files])
    probabilities, classes = runtime(tmp_path / "model", images)
    expected = [prediction.probabilities for _, prediction in model.predict_files(files)]
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)
    assert classes == ["cow", "dog", "猫"] and np.ptp(expected) > 0.05


def test_an_export_overwrites_only_when_told_and_never_another_folder(folder, tmp_path):
    small = bareflow.load(folder / "small")
    small.export("saved_model", tmp_path / "model[1]")
    with pytest.raises(BareflowError, match="--overwrite"):
        small.export("saved_model", tmp_path / "model[1]")
    small.export("saved_model", tmp_path / "model[1]", overwrite=True)
    with pytest.raises(BareflowError, match="left alone"):
        small.export("saved_model", tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["model[1]"]
