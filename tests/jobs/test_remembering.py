"""A run keeps its own settings, says what has changed, and offers the ways on."""

import json
import shutil
from dataclasses import replace

import networks
import numpy as np
import pytest
from PIL import Image
from support import (
    NOISY,
    assert_same_run,
    call,
    contents,
    saved_steps,
    stripes,
    tensors,
    tiny_trainer,
    write_photos,
)

import bareflow
from bareflow import BareflowError, engine, jobs, recipes
from bareflow.engine.weights import weights_of
from bareflow.jobs import monitoring, training

TWO_PARTS = NOISY.replace(":noisy", ":two_parts")
FLAGS = {"recipe": "cifar10_vgg", "model": NOISY, "image_size": 12, "batch_size": 8, "epochs": 3}
FLAGS |= {"validation": 0.25, "label_smoothing": 0.1, "keep_every": 1}


@pytest.fixture(autouse=True)
def no_reports(monkeypatch):
    monkeypatch.setattr(monitoring, "write_run_report", lambda *arguments: None)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remembering")
    request = jobs.plan(data=write_photos(folder / "photos"), **FLAGS)
    jobs.train(request, folder / "whole")
    jobs.train(request, folder / "half", max_steps=6)
    return folder


@pytest.fixture
def half(stored, tmp_path):
    return shutil.copytree(stored / "half", tmp_path / "run")


def column(run, name):
    return np.genfromtxt(run / "history.csv", delimiter=",", names=True)[name].tolist()


def test_the_folder_alone_resumes_whatever_the_defaults_become(stored, half, monkeypatch):
    recipe = recipes.RECIPES["cifar10_vgg"]
    changed = replace(recipe.spec, learning_rate=0.5, optimizer="sgd", shift=0.2, test_curve=False)
    monkeypatch.setitem(recipes.RECIPES, "cifar10_vgg", replace(recipe, spec=changed))
    monkeypatch.setattr(engine.Adam.__init__, "__defaults__", (1e-3, 0.5, 0.5, 0.1))
    twin = shutil.copytree(half, half.with_name("twin"))
    assert "Resuming from step 6" in call("train", f"--run_dir={half}").stderr
    jobs.train(jobs.plan(data=stored / "photos", **FLAGS), twin)
    assert_same_run(stored / "whole", half)
    assert_same_run(stored / "whole", twin)


def test_epochs_extend_and_are_remembered_and_kept_epochs_stay(half):
    jobs.train(jobs.plan(epochs=6, max_steps=7), half)
    assert jobs.train(jobs.plan(), half).finished
    assert saved_steps(half)[:1] + saved_steps(half)[-5:] == [4, 8, 12, 16, 20, 24]


def test_a_run_killed_before_its_data_was_loaded_knows_its_flags(stored, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(training, "load_data", lambda *arguments: 1 / 0)
        jobs.train(jobs.plan(data=stored / "photos", **FLAGS), tmp_path)
    with pytest.raises(BareflowError, match="no checkpoint yet"):
        bareflow.load(tmp_path)
    jobs.train(jobs.plan(), tmp_path)
    assert_same_run(stored / "whole", tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"learning_rate": 0.5}, r"--learning_rate was 0\.001, now 0\.5"),
        ({"freeze": "conv*"}, r"--freeze was empty, now conv\*"),
        ({"model": "resnet18"}, "--model was .*noisy, now resnet18"),
        ({"init": "imagenet"}, "--init was scratch, now imagenet"),
        ({"weight_decay": 0.1}, "--weight_decay was not set"),
    ],
)
def test_a_changed_setting_is_named_with_the_ways_on(half, flags, message):
    before = contents(half)
    with pytest.raises(BareflowError, match=f"(?s){message}.*--init={half}.*--restart"):
        jobs.train(jobs.plan(**flags), half)
    assert contents(half) == before


def test_changed_files_are_named_and_restart_keeps_the_old_run(stored, half, tmp_path):
    photos = shutil.copytree(stored / "photos", tmp_path / "photos")
    for number, image in enumerate(stripes(5, seed=9)[0]):
        Image.fromarray(image).save(photos / "red" / f"{number * 100}.png")
    (photos / "green" / "1.png").unlink()
    with pytest.raises(BareflowError) as refusal:
        jobs.train(jobs.plan(data=photos), half)
    assert (
        "4 files added (red/100.png, red/200.png, red/300.png, …); 1 file removed (green/1.png); "
        "1 file edited (red/0.png)"
    ) in str(refusal.value)

    before = contents(half)
    with pytest.raises(BareflowError, match="matches no layer"):
        jobs.train(jobs.plan(restart=True, freeze="nothing"), half)
    for _ in range(2):
        jobs.train(jobs.plan(data=photos, restart=True), half)
    jobs.train(jobs.plan(data=photos, **FLAGS), tmp_path / "fresh")
    assert contents(tmp_path / "run-old-1") == before
    assert_same_run(tmp_path / "fresh", tmp_path / "run-old-2")
    assert_same_run(tmp_path / "fresh", half)


def test_a_run_can_restart_from_its_own_weights(half):
    before = weights_of(bareflow.load(half).classifier.net)["conv2d_1/kernel"]
    jobs.train(jobs.plan(init=half, restart=True, learning_rate=1e-30, max_steps=1), half)
    assert saved_steps(half) == [1]
    assert (weights_of(bareflow.load(half).classifier.net)["conv2d_1/kernel"] == before).all()


def test_a_branch_uses_changed_settings_and_resumes_with_them(stored, half):
    flags = {"iteration": 1, "optimizer": "sgd", "batch_size": 5, "seed": 3}
    twin = shutil.copytree(half, half.with_name("twin"))
    branch = jobs.train(jobs.plan(**flags), half).run_dir
    assert column(branch, "learning_rate") == [0.001, 0.01, 0.01]
    assert column(branch, "step") == [4, 10, 16]  # 27 images, in batches of 8 and then of 5.
    assert contents(half) == contents(stored / "half")
    validated = [bareflow.load(run).evaluate().labels for run in (half, branch)]
    np.testing.assert_array_equal(*validated)

    broken = jobs.train(jobs.plan(**flags, max_steps=7), twin).run_dir
    jobs.train(jobs.plan(), broken)
    assert_same_run(branch, broken)
    with pytest.raises(BareflowError, match="--seed was 3, now 4"):
        jobs.train(jobs.plan(iteration=1, seed=4), half)


def test_a_branch_with_a_new_adam_takes_a_first_step_of_its_rate(stored, tmp_path):
    request = jobs.plan(data=stored / "photos", **FLAGS | {"optimizer": "sgd"})
    jobs.train(request, tmp_path / "run", epochs=1)
    jobs.train(jobs.plan(iteration=1, optimizer="adam", epochs=2, max_steps=5), tmp_path / "run")
    before, after = (tensors(tmp_path / name) for name in ("run", "run-from-1"))
    (key,) = (key for key in before if key.startswith("weights/dense_2.Sbias"))
    np.testing.assert_allclose(abs(after[key] - before[key]), 1e-3, rtol=1e-2)


def test_a_branch_cannot_change_the_split(half):
    with pytest.raises(BareflowError, match=r"--validation was 0\.25, now 0\.5"):
        jobs.train(jobs.plan(iteration=1, validation=0.5), half)
    assert not half.with_name("run-from-1").exists()


def test_validation_is_refused_for_data_that_has_its_own(tmp_path):
    for split in ("train", "val"):
        write_photos(tmp_path / "photos" / split)
    with pytest.raises(BareflowError, match="leave out --validation"):
        jobs.train(jobs.plan(data=tmp_path / "photos", validation=0.3), tmp_path / "run")


@pytest.mark.parametrize("kind", ["run", "export"])
@pytest.mark.parametrize("flags", [{}, {"recipe": "mnist_vgg"}, {"recipe": "transfer"}])
def test_starting_weights_bring_their_preprocessing(stored, tmp_path, kind, flags):
    normalization = engine.Normalization((100.0, 110.0, 120.0), (50.0,))
    trainer = tiny_trainer(tmp_path / "run", networks.two_parts(3), normalization=normalization)
    trainer.fit(1)
    bareflow.load(tmp_path / "run").export("safetensors", tmp_path / "export")
    if kind == "export" or flags.get("recipe") == "mnist_vgg":
        flags = flags | {"model": TWO_PARTS}
    request = jobs.plan(data=stored / "photos", init=tmp_path / kind, learning_rate=1e-30, **flags)
    jobs.train(request, tmp_path / "next", max_steps=1)
    model = bareflow.load(tmp_path / "next")
    assert model.classifier.normalization == normalization
    side = 28 if flags.get("recipe") == "mnist_vgg" else 12
    assert model.image_format.shape == (side, side, 3)
    ours, theirs = (weights_of(net) for net in (model.classifier.net, trainer.classifier.net))
    assert (ours["backbone/conv2d_1/kernel"] == theirs["backbone/conv2d_1/kernel"]).all()


def test_a_model_file_is_run_only_when_a_command_names_it(stored, tmp_path):
    file = shutil.copy(networks.__file__, tmp_path / "mine.py")
    request = jobs.plan(data=stored / "photos", model=f"{file}:plain", epochs=1)
    jobs.train(request, tmp_path / "run")
    file.write_text(file.read_text().replace("L.Tanh(), L.AvgPool", "L.ReLU(), L.AvgPool"))
    with pytest.raises(BareflowError, match="tanh_1 was Tanh, now None"):
        jobs.train(request, tmp_path / "run")
    file.write_text("raise SystemExit")
    assert jobs.train(jobs.plan(epochs=2), tmp_path / "run").finished
    shutil.rmtree(write_photos(tmp_path / "two") / "red")
    request = jobs.plan(init=tmp_path / "run", data=tmp_path / "two", epochs=1)
    assert jobs.train(request, tmp_path / "next").score.classes == ("blue", "green")


def test_init_is_checked_on_resume_and_may_move(stored, half, tmp_path):
    jobs.train(jobs.plan(init=half, max_steps=1), tmp_path / "next")
    with pytest.raises(BareflowError, match="--init was"):
        jobs.train(jobs.plan(init=stored / "whole"), tmp_path / "next")
    jobs.train(jobs.plan(init=half.rename(tmp_path / "moved"), max_steps=2), tmp_path / "next")
    assert saved_steps(tmp_path / "next")[-1] == 2


def test_freeze_trains_the_backbone_of_a_transfer_run_given_as_init(stored, tmp_path):
    jobs.train(jobs.plan(data=stored / "photos", model=TWO_PARTS, epochs=1), tmp_path / "first")
    head = jobs.plan("transfer", init=tmp_path / "first", epochs=1)
    jobs.train(head, tmp_path / "head")
    jobs.train(jobs.plan(init=tmp_path / "head", freeze=(), epochs=1), tmp_path / "all")
    before, after = (
        weights_of(bareflow.load(tmp_path / n).classifier.net) for n in ("head", "all")
    )
    assert (before["backbone/conv2d_1/kernel"] != after["backbone/conv2d_1/kernel"]).any()
    with pytest.raises(BareflowError, match="--freeze was backbone, now empty"):
        jobs.train(head, tmp_path / "head", freeze=())


def test_a_run_from_python_is_not_resumed_by_flags(tmp_path):
    tiny_trainer(tmp_path).fit(1)
    for flags in ({}, {"restart": True}):
        with pytest.raises(BareflowError, match="trained from Python"):
            jobs.train(jobs.plan(**flags), tmp_path)


def test_a_setting_from_a_newer_version_is_refused(half):
    record = json.loads((half / "run.json").read_text())
    record["spec"]["warp_speed"] = 9
    (half / "run.json").write_text(json.dumps(record))
    with pytest.raises(BareflowError, match=r"warp_speed.*Upgrade"):
        jobs.train(jobs.plan(), half)
