import os
import shutil
from dataclasses import replace

import pytest
from support import PLAIN, ROOT, assert_same_run, tiny_data, write_photos

from bareflow import BareflowError, jobs
from bareflow import layers as L
from bareflow.jobs import planning
from bareflow.jobs.networks import create_network
from bareflow.jobs.planning import suit_to_data
from bareflow.jobs.settling import settle
from bareflow.jobs.trained_on import load_data


def planned(*recipe, **flags):
    return settle(jobs.plan(*recipe, **flags).flags)


@pytest.mark.parametrize(
    ("side", "options", "model", "size", "cached"),
    [
        (48, {"width": 8}, "fast_cnn", 48, False),
        (8, {"flip": "random"}, "fast_cnn", 16, False),
        (100, {"model": "long_cnn"}, "long_cnn", 64, False),
        (8, {}, "dinov2_small", 224, True),
        (400, {}, "dinov2_small", 224, True),
        (100, {"model": "resnet50"}, "resnet50", 100, True),
        (400, {"init": "scratch"}, "fast_cnn", 64, False),
        (100, {"model": "resnet18", "image_size": (64, 80)}, "resnet18", 64, True),
        (100, {"model": "resnet18", "freeze": ()}, "resnet18", 100, False),
        (100, {"recipe": "transfer", "freeze": ""}, "resnet50", 100, False),
        (100, {"image_size": 64}, "dinov2_small", 70, True),
        (100, {"model": "vgg11"}, "vgg11", 100, False),
    ],
)
def test_the_plan_suits_the_photos(tmp_path, side, options, model, size, cached):
    job = planned(data=write_photos(tmp_path / "pets", 6, side), **options)
    spec = job.spec
    assert (spec.model, spec.image_format.height, spec.cached_features) == (model, size, cached)
    assert (spec.init == "imagenet") == model.startswith(("resnet", "dino"))
    assert job.folder.path.name.endswith("-pets")


def test_many_small_images_are_learned_from_scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "MOST_SMALL_IMAGES", 30)
    photos = write_photos(tmp_path / "pets", 33)
    assert planned(data=photos).spec.model == "fast_cnn"
    spec = planned(data=photos, max_images=30).spec
    assert spec.solved and spec.interpolation == "bicubic"
    assert planned(data=photos, init="imagenet").spec.solved


def test_a_flag_that_asks_for_steps_gets_them(tmp_path):
    photos = write_photos(tmp_path / "pets", 6, 60)
    assert planned(data=photos, seed=1, finetune=True, patience=2).spec.solved
    for flags in (
        {"epochs": 60},
        {"patience": 2},
        {"recipe": "transfer", "model": "fruits_inception"},
    ):
        assert not planned(data=photos, **flags).spec.solved


def test_a_command_finds_the_folder_that_version_0_2_1_gave_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = ROOT / "tests" / "fixtures" / "format-1"
    shutil.copytree(stored / "scratch", "runs/cifar10_fast-stripes")
    job = planned(data=stored / "stripes.npz")
    assert (job.folder.path.name, job.spec.model) == ("cifar10_fast-stripes", "fast_cnn")
    photos = write_photos(tmp_path / "pets", 6, 60)
    assert planned(data=photos, model="resnet50").folder.path.name == "transfer-pets"


def test_no_flags_means_the_small_cnn_on_synthetic_digits():
    assert str(planned().folder.path) == "runs/mnist_cnn-synthetic-digits"


def test_digits_are_never_mirrored():
    job, digits = planned("cifar10_fast"), tiny_data()
    assert suit_to_data(job.spec, digits, job.left_to_data).flip == "none"
    animals = replace(digits, classes=("cat", "dog", "cow"))
    assert suit_to_data(job.spec, animals, job.left_to_data).flip == "alternating"


def test_flags_change_a_recipe():
    assert planned("dogs_vs_cats_vgg16", max_images=0).spec.split_rule.limit is None
    spec = planned("mnist_cnn", optimizer="sgd").spec
    assert (spec.optimizer_options, spec.learning_rate) == ({}, 0.01)


def test_dropout_can_be_scaled():
    net = create_network(planned("dogs_vs_cats_vgg16", dropout_scale=0.5).spec, 2)
    assert {layer.rate for _, layer in L.walk(net) if isinstance(layer, L.Dropout)} == {
        0.15,
        0.2,
        0.25,
    }


def test_muon_alone_learns_with_a_network_that_it_was_not_tuned_for(tmp_path):
    request = jobs.plan(optimizer="muon", epochs=1)
    assert jobs.train(request, tmp_path).score.accuracy > 0.6
    assert planned("cifar10_fast", model="mnist_cnn").spec.learning_rate < 0.01
    assert planned("cifar10_fast", model="long_cnn").spec.learning_rate == 0.14


def test_a_photo_folder_is_listed_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos, listed, scandir = write_photos(tmp_path / "pets"), [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    jobs.train(jobs.plan(data=photos, width=2, max_minutes=0))
    assert listed.count(photos / "red") == 1


def test_the_validation_share_can_be_set_or_dropped(tmp_path):
    photos = write_photos(tmp_path / "pets")
    half = load_data(planned("mnist_cnn", data=photos, validation=0.5).spec)
    assert (len(half.train), len(half.validation)) == (18, 18)
    outcome = jobs.train(jobs.plan(data=photos, validation=0, width=2, epochs=1), tmp_path / "run")
    assert outcome.finished and outcome.score is None and "last" in outcome.checkpoint
    assert (outcome.run_dir / "report.html").exists()


def test_a_run_with_small_epochs_learns_and_resumes_to_the_bit(tmp_path):
    photos = str(write_photos(tmp_path / "pets", 60, 21))
    recipe = jobs.plan(data=photos, model="long_cnn", width=16, epochs=6, small_epochs=3)
    assert jobs.train(recipe, tmp_path / "whole").score.accuracy > 0.9
    assert not jobs.train(recipe, tmp_path / "broken", max_steps=8).finished
    jobs.train(recipe, tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": PLAIN}, "8×8 images.*global pool"),
        ({"model": "fast_cnn"}, "8×8 images.*a pixel left"),
        ({"model": "long_cnn", "width": 2, "epochs": 2}, "below --epochs"),
        ({"model": "resnet18"}, "computed once"),
    ],
)
def test_small_epochs_that_cannot_work_are_refused(tmp_path, options, message):
    photos = str(write_photos(tmp_path / "pets"))
    with pytest.raises(BareflowError, match=message):
        jobs.train(jobs.plan(data=photos, small_epochs=2, **options), tmp_path / "run")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"finetune": True}, "--finetune follows"),
        ({"weight_decay": 0.1}, "adamw"),
        ({"validation": 20}, "validation must be at least 0 and below 1"),
        ({"epoch": 8}, "Is it epochs"),
        ({"epochs": 2.5}, "whole number"),
        ({"l2": float("nan")}, "at least 0"),
        ({"width": 8}, "no width"),
        ({"image_size": (9000, 9000)}, "at most 4096"),
        ({"freeze": ("backbone",)}, "block1, block2, head"),
        ({"model": "resnet19"}, "resnet18"),
    ],
)
def test_flags_that_cannot_apply_are_refused(options, message):
    with pytest.raises(BareflowError, match=message):
        create_network(planned("mnist_cnn", **options).spec, 10)
