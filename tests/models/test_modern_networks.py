"""DINOv2, ConvNeXt, MobileNetV3 and EfficientNet: whole against timm, and shrunken for the rest."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from support import assert_same_run, call, stripes, tiny_trainer

import bareflow
from bareflow import BareflowError, datasets, engine, jobs, models
from bareflow import layers as L
from bareflow.engine.tools.heat_maps import grad_cam
from bareflow.engine.tools.sizes import summarize
from bareflow.models import convnext, dinov2, efficientnet, mobilenet, pretrained
from bareflow.models.efficientnet import Stage
from bareflow.models.mobilenet import Block

SHRUNKEN = {
    "dinov2": lambda: dinov2._transformer(3, width=64, depth=2),
    "convnext": lambda: convnext._convnext(3, first_width=8, counts=(1, 1)),
    "mobilenet": lambda: mobilenet._mobilenet(3, [[Block(3, 16, 0, 8, 2), Block(5, 16, 4, 8)]]),
    "efficientnet": lambda: efficientnet._efficientnet(3, [Stage(2, 3, 8, 2, expansion=1)]),
}
SIDE, EPOCHS, STEPS = 28, 4, 60


def reference_of(name, real_data):
    stem = models.PRETRAINED[name].repository.removeprefix("timm/")
    return np.load(real_data / "imagenet-reference" / f"{stem}.npz")


@pytest.mark.parametrize(
    ("name", "parameters", "multiply_adds"),
    [
        # The costs are the papers', as they round them.
        ("convnext_tiny", 28_589_128, pytest.approx(4.5e9, rel=0.015)),
        ("mobilenet_v3", 5_483_032, pytest.approx(219e6, rel=0.015)),
        ("efficientnet_b0", 5_288_548, pytest.approx(0.39e9, rel=0.015)),
    ],
)
def test_a_classifier_has_timms_size_and_logits(name, parameters, multiply_adds, real_data):
    classifier = jobs.load_imagenet(name, precision="float32").classifier
    rows, reference = summarize(classifier.net), reference_of(name, real_data)
    assert sum(row.trainable_parameters for row in rows) == parameters
    assert sum(row.multiply_adds for row in rows) == multiply_adds
    logits = classifier.eval_step(reference["crops"])
    np.testing.assert_allclose(logits, reference["logits"][:2], atol=1e-3)


@pytest.fixture(scope="module")
def dinov2_weights(real_data):
    return models.imagenet_weights("dinov2_small", head=False)


@pytest.mark.parametrize("side", [224, 112])
def test_dinov2_has_timms_size_and_features(side, dinov2_weights, real_data):
    *parts, _ = L.children(L.children(models.create("dinov2_small", 2))["backbone"]).items()
    net = L.Sequential(backbone=L.Sequential(**dict(parts)))
    L.build(net, (side, side, 3), weights=dinov2_weights)
    assert sum(row.parameters for row in summarize(net)) == 22_056_192
    normalization = models.PRETRAINED["dinov2_small"].preprocessing.normalization
    reference = reference_of("dinov2_small", real_data)
    tokens = engine.Classifier(net, (), normalization).forward(reference[f"crops_{side}"], L.Mode())
    for name, ours in (("class_token", tokens[:, 0]), ("patch_mean", np.mean(tokens[:, 1:], 1))):
        np.testing.assert_allclose(ours, reference[f"{name}_{side}"][:2], atol=1e-3)


def test_dinov2s_heat_lies_on_the_half_that_shows_the_class(dinov2_weights, real_data):
    normalization = models.PRETRAINED["dinov2_small"].preprocessing.normalization
    reference = reference_of("dinov2_small", real_data)
    tokens = reference["class_token_112"][:2]
    head = {"head/kernel": (tokens - tokens.mean(axis=0)).T}
    net = L.build(models.create("dinov2_small", 2), (112, 224, 3), weights=dinov2_weights | head)
    both = np.hstack(reference["crops_112"])
    heat = grad_cam(engine.Classifier(net, (), normalization), np.stack([both, both]), np.arange(2))
    assert heat.shape == (2, 8, 16)
    on_the_left = heat[:, :, :8].sum(axis=(1, 2)) / heat.sum(axis=(1, 2))
    assert on_the_left[0] > 0.9 and on_the_left[1] < 0.1


def test_dinov2_cannot_name_imagenets_classes(tmp_path):
    result = call("predict", "--model=dinov2_small", tmp_path, status=1)
    assert "dinov2_small was trained without labels" in result.stderr


def test_a_dinov2_file_with_other_positions_is_refused(tmp_path):
    source, file = models.PRETRAINED["dinov2_small"], tmp_path / "weights.safetensors"
    published = pretrained._download(source.repository, source.revision, "model.safetensors", "")
    tensors = safetensors.numpy.load_file(published)
    safetensors.numpy.save_file(tensors | {"pos_embed": tensors["pos_embed"][:, :257]}, file)
    with pytest.raises(BareflowError, match="lacks the tensor pos_embed"):
        models.read_start(file, "dinov2_small")


@pytest.mark.parametrize("name", models.PRETRAINED)
def test_depths_are_parts_of_the_backbone_in_running_order(name):
    depths = models.ARCHITECTURES[name].depths
    parts = [
        f"backbone/{part}" for part in L.children(L.children(models.create(name, 2))["backbone"])
    ]
    assert len(depths) >= 4 and list(depths) == [path for path in parts if path in depths]


def test_the_summary_rounds_a_size_aloud_and_counts_attention():
    result = call("summary", "--model=dinov2_small", "--image_size=30x40", "--json")
    summary = json.loads(result.stdout)
    assert summary["input_shape"] == [28, 42, 3] and "30×40 becomes 28×42" in result.stderr
    attention = next(row for row in summary["layers"] if row["kind"] == "MultiHeadAttention")
    assert attention["multiply_adds"] == 7 * 4 * 384**2 + 2 * 7**2 * 384


def trainer_of(name, run_dir):
    images, labels = stripes(9, SIDE)  # Repeated, as each epoch costs a checkpoint.
    data = datasets.from_arrays(
        (np.tile(images, (15, 1, 1, 1)), np.tile(labels, 15)), rule=datasets.SplitRule(validation=0)
    )
    net = SHRUNKEN[name]()
    for _, layer in L.walk(net):
        if isinstance(layer, L.StochasticDepth):
            layer.rate *= 3  # So that any few steps drop something.
    optimizer = engine.Adam(0.005)
    return tiny_trainer(run_dir, net, data, optimizer, batch_size=9, precision="float32")


@pytest.fixture(scope="module", params=SHRUNKEN)
def trained(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    trainer = trainer_of(request.param, folder)
    trainer.fit(EPOCHS, max_steps=STEPS - 5)
    shutil.copytree(folder, folder.with_suffix(".stopped"))
    trainer.fit(EPOCHS)
    return request.param, trainer, folder


def test_it_overfits_a_batch_from_scratch(trained):
    _, trainer, _ = trained
    score = trainer.evaluate(trainer.data.train)
    assert score.accuracy == 1 and score.loss < 0.2


def test_it_resumes_to_the_bit_with_stochastic_depth_on(trained, tmp_path):
    name, trainer, folder = trained
    layers = [layer for _, layer in L.walk(trainer.classifier.net)]
    assert any(isinstance(layer, L.StochasticDepth) and layer.rate > 0.1 for layer in layers)
    resumed = trainer_of(name, shutil.copytree(folder.with_suffix(".stopped"), tmp_path / "run"))
    assert resumed.state.progress.step == STEPS - 5
    resumed.fit(EPOCHS)
    assert_same_run(folder, tmp_path / "run")


def run_saved_model(path, images):
    model = tf.saved_model.load(path)
    return model.serve(images)["probabilities"]


def run_tflite(path, images):
    return Interpreter(path).get_signature_runner()(images=images)["probabilities"]


def run_onnx(path, images):
    return onnxruntime.InferenceSession(path).run(None, {"images": images})[0]


def test_its_exports_agree_with_predict(trained, tmp_path):
    model, images = bareflow.load(trained[2], precision="float32"), stripes(4, SIDE, seed=1)[0]
    expected = [prediction.probabilities for prediction in model.predict(list(images))]
    runtimes = {"saved_model": run_saved_model, "tflite": run_tflite, "onnx": run_onnx}
    for format, run in runtimes.items():
        model.export(format, tmp_path / format)
        answers = run(str(tmp_path / format), images)
        # As logarithms, since near 0 and 1 an error would not show.
        np.testing.assert_allclose(np.log(answers), np.log(expected), atol=1e-3, err_msg=format)
