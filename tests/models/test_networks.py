import re
import shutil
from dataclasses import replace

import huggingface_hub
import keras
import keras_twins
import numpy as np
import pytest
import safetensors.numpy

from bareflow import BareflowError, datasets, jobs, models
from bareflow import layers as L
from bareflow.engine.tools.sizes import summarize
from bareflow.jobs.assembly import create_trainer
from bareflow.models import catalogue, pretrained
from bareflow.recipes import RECIPES


def parameters(name, classes, shape):
    net = models.create(name, classes)
    L.sketch(net, shape)
    rows = summarize(net)
    return sum(row.trainable_parameters for row in rows), sum(row.parameters for row in rows)


@pytest.mark.parametrize(
    ("name", "trainable"),
    [
        ("mnist_cnn", 54_666),
        ("cifar10_vgg", 3_592_618),
        ("mnist_vgg", 32_902_594),
        ("dogs_vs_cats_vgg16", 27_834_434),
        ("fruits_inception", 22_057_461),
    ],
)
def test_recipes_have_their_parameter_counts(name, trainable):
    recipe = RECIPES[name]
    counts = parameters(recipe.spec.model, recipe.classes, recipe.spec.image_format.shape)
    assert counts[0] == trainable
    assert name != "dogs_vs_cats_vgg16" or counts[1] == 27_844_930


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("vgg11", 132_863_336),
        ("vgg13", 133_047_848),
        ("vgg16", 138_357_544),
        ("vgg19", 143_667_240),
        ("resnet18", 11_689_512),
        ("resnet50", 25_557_032),
        ("inception_v3", 23_834_568),
    ],
)
def test_imagenet_networks_have_their_published_counts_at_any_size(name, published):
    assert parameters(name, 1000, (96, 130, 3))[0] == published


@pytest.mark.parametrize("name", ["mnist_cnn", "cifar10_vgg", "mnist_vgg", "dogs_vs_cats_vgg16"])
def test_a_recipe_follows_its_keras_twin(name):
    classes, spec = (
        RECIPES[name].classes,
        replace(RECIPES[name].spec, batch_size=16, precision="float32"),
    )
    if name == "dogs_vs_cats_vgg16":
        # At its own rate this network is chaotic: Keras parts from itself by 3% in one step if its
        # weights are nudged by a millionth. Small steps keep the two comparable.
        spec = replace(spec, image_size=(32, 32), learning_rate=1e-6)
    shape = spec.image_format.shape
    images = np.random.default_rng(0).integers(0, 256, (16, *shape), np.uint8)
    labels = np.arange(16) % classes
    data = datasets.from_arrays((images, labels), rule=datasets.SplitRule(validation=0))
    net, twin = (
        models.create(name, classes),
        keras_twins.twin(name, shape, classes, spec.learning_rate),
    )
    for layer in [*twin.layers, *(layer for _, layer in L.walk(net))]:
        if isinstance(layer, L.Dropout | keras.layers.Dropout):
            layer.rate = 0.0
    trainer = create_trainer(spec, net, data)
    twin.set_weights([variable.numpy() for variable in L.variables(net).values()])

    ours = [row["train_loss"] + row.get("l2_loss", 0) for row in trainer.fit(6)]
    theirs = twin.fit(images, labels, 16, epochs=6, verbose=0).history["loss"]
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)
    assert np.ptp(ours) > 0.01 * ours[0]


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "inception_v3", "vgg16"])
def test_pretrained_networks_give_timms_logits(name, real_data):
    folder = real_data / "imagenet-reference"
    reference = np.load(next(folder.glob(f"{name}.*.npz")))
    model = jobs.load_imagenet(name, precision="float32")
    logits = model.classifier.eval_step(reference["crops"])
    np.testing.assert_allclose(logits, reference["logits"][:2], atol=1e-3)
    files = [next(folder.rglob(file)) for file in reference["files"].tolist()]
    tops = [prediction.top(1)[0][0] for prediction in model.predict(files)]
    assert np.sum(tops == reference["logits"].argmax(1)) >= 19
    assert model.classes[1].startswith("goldfish")


def test_a_weights_file_must_match_tensor_for_tensor(tmp_path):
    source = models.PRETRAINED["resnet18"]
    published = pretrained._download(source.repository, source.revision, "model.safetensors", "")
    assert models.read_start(published, "resnet18")[1:] == (None, source.preprocessing)
    assert models.stored_preprocessing(published) is None
    tensors, file = safetensors.numpy.load_file(published), tmp_path / "weights.safetensors"
    safetensors.numpy.save_file(tensors | {"stray": np.zeros(1)}, file)
    with pytest.raises(BareflowError, match="has the tensor stray"):
        models.read_start(file, "resnet18")
    del tensors["layer2.0.bn1.bias"]
    safetensors.numpy.save_file(tensors, file)
    with pytest.raises(BareflowError, match=r"lacks the tensor layer2\.0\.bn1\.bias"):
        models.read_start(file, "resnet18")
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(BareflowError, match="not a whole safetensors file"):
        models.read_start(file, "resnet18")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def other(classes): pass", "defines no function 'net'"),
        ("def net(classes): return 3", "must return a layer"),
        ("def net(classes):\n    return 1 / 0", "line 2: ZeroDivisionError"),
    ],
)
def test_a_mistake_in_the_users_model_file_is_named(tmp_path, source, message):
    (tmp_path / "my_net.py").write_text(source)
    with pytest.raises(BareflowError, match=message):
        models.create(f"{tmp_path}/my_net.py:net", 2)


def test_a_new_file_is_all_that_a_new_network_needs(tmp_path, monkeypatch):
    (tmp_path / "family.py").write_text(
        "from .. import layers as L\n"
        "from .architecture import Architecture\n"
        "ARCHITECTURES = [Architecture('linear', L.Dense)]\n"
    )
    monkeypatch.setattr(models, "__path__", [*models.__path__, str(tmp_path)])
    assert catalogue._find_architectures().keys() == {*models.ARCHITECTURES, "linear"}


def test_weights_are_pinned_to_a_commit_and_plans_exist():
    assert all(re.fullmatch("[0-9a-f]{40}", row.revision) for row in models.PRETRAINED.values())
    assert {row.recipe for row in models.ARCHITECTURES.values()} <= {None, *RECIPES}


def test_offline_the_cache_serves_the_pinned_revision_or_else_the_one_it_has(tmp_path, monkeypatch):
    asked = []

    def offline(repository, file, revision):
        asked.append(revision)
        raise ConnectionError

    def fetched():
        return pretrained._download("a/b", pinned, "weights", "Advice.").read_text()

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    cache, pinned, other = tmp_path / "models--a--b", "1" * 40, "2" * 40
    for revision in (pinned, other):
        (cache / "snapshots" / revision).mkdir(parents=True)
        (cache / "snapshots" / revision / "weights").write_text(revision)
    (cache / "refs").mkdir()
    (cache / "refs" / "main").write_text(other)
    assert (fetched(), asked) == (pinned, [])
    shutil.rmtree(cache / "snapshots" / pinned)
    assert (fetched(), asked) == (other, [pinned])
    shutil.rmtree(cache)
    with pytest.raises(BareflowError, match=r"Could not download.*Advice"):
        fetched()


@pytest.mark.parametrize(("name", "last_side"), [("fast_cnn", 3), ("long_cnn", 4)])
def test_the_fast_networks_take_a_width_and_pool_as_they_say(name, last_side):
    net = models.create(name, 10, width=5)
    L.sketch(net, (32, 32, 3))
    blocks = [L.children(net)[f"block{number}"].output_shape for number in (1, 2, 3)]
    assert [shape[-1] for shape in blocks] == [5, 20, 20] and blocks[-1][0] == last_side
    with pytest.raises(BareflowError, match="no width to set"):
        models.create("mnist_cnn", 10, width=5)
