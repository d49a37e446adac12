import logging
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import NOISY, assert_same_run, contents, write_photos

import bareflow
from bareflow import BareflowError, datasets, engine, jobs
from bareflow.engine.weights import weights_of

TWO_PARTS = NOISY.replace(":noisy", ":two_parts")


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    """Transfer from a tiny earlier run, to photos of other classes."""
    folder = tmp_path_factory.mktemp("transfer")
    old, new = (
        write_photos(folder / "old"),
        write_photos(folder / "new", 60, names=("ant", "bee", "cod")),
    )
    jobs.train(jobs.plan(model=TWO_PARTS, data=str(old), epochs=1), folder / "earlier")
    options = {"model": TWO_PARTS, "data": str(new), "init": str(folder / "earlier"), "epochs": 4}
    return lambda **more: jobs.plan("transfer", **options | more)


def test_both_phases_resume_to_the_bit_and_finetuning_may_come_later(plan, tmp_path, monkeypatch):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    jobs.train(plan(finetune=True), whole)
    assert not jobs.train(plan(), broken, max_steps=9).finished
    monkeypatch.setenv("BAREFLOW_CACHE", str(tmp_path / "cold"))
    assert jobs.train(plan(), broken).finished
    assert not jobs.train(plan(finetune=True), broken, max_steps=24).finished
    assert not jobs.train(plan(finetune=True), broken, max_steps=28).finished
    outcome = jobs.train(plan(finetune=True), broken)
    assert_same_run(whole, broken)
    assert_same_run(whole / "finetune", broken / "finetune")

    model = bareflow.load(broken)
    assert model.checkpoint == outcome.checkpoint
    assert model.evaluate().loss == pytest.approx(outcome.score.loss, rel=0.01)


def test_harmful_finetuning_is_not_used(plan, tmp_path, monkeypatch):
    gentle = jobs.finetuning.finetuning
    monkeypatch.setattr(
        jobs.finetuning, "finetuning", lambda head: replace(gentle(head), learning_rate=3.0)
    )
    outcome = jobs.train(plan(finetune=True, learning_rate=0.3, epochs=20), tmp_path)
    assert "fine-tuning" not in outcome.checkpoint + bareflow.load(tmp_path).checkpoint
    assert "fine-tuning" in bareflow.load(tmp_path, checkpoint="last").checkpoint
    assert outcome.report == tmp_path / "report.html"


def test_helpful_finetuning_is_used_and_its_report_named(plan, tmp_path, monkeypatch):
    gentle = jobs.finetuning.finetuning
    monkeypatch.setattr(
        jobs.finetuning, "finetuning", lambda head: replace(gentle(head), learning_rate=0.01)
    )
    outcome = jobs.train(plan(finetune=True, learning_rate=1e-9, epochs=1), tmp_path)
    assert "fine-tuning" in outcome.checkpoint
    assert outcome.report == tmp_path / "finetune" / "report.html" and outcome.report.exists()


def test_more_head_epochs_outdate_the_finetuning_and_it_is_done_again(plan, tmp_path):
    jobs.train(plan(finetune_epochs=1, epochs=1), tmp_path / "run")
    outdated = contents(tmp_path / "run" / "finetune")
    jobs.train(jobs.plan(epochs=2, finetune=False), tmp_path / "run")
    assert bareflow.load(tmp_path / "run", checkpoint="last").checkpoint == "the last, epoch 2"
    jobs.train(jobs.plan(finetune=True), tmp_path / "run")
    assert contents(tmp_path / "run" / "finetune-old-1") == outdated
    assert "fine-tuning" in bareflow.load(tmp_path / "run", checkpoint="last").checkpoint
    assert (
        contents(tmp_path / "run" / "finetune")[Path("history.csv")]
        != outdated[Path("history.csv")]
    )


def test_the_folder_is_one_whole_model_with_the_backbone_unchanged(plan, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    outcome = jobs.train(plan(precision="float32"), tmp_path / "run")
    assert "output layer is replaced" in caplog.text
    model = bareflow.load(shutil.move(tmp_path / "run", tmp_path / "moved"), precision="float32")
    np.testing.assert_allclose(model.evaluate().losses, outcome.score.losses, atol=1e-5)
    earlier = weights_of(bareflow.load(plan().flags["init"]).classifier.net)
    for path, value in weights_of(model.classifier.net).items():
        assert path.startswith("head") or (value == earlier[path]).all()

    before = contents(tmp_path / "moved")
    with pytest.raises(BareflowError, match="--image_size was 16x16, now 20x20"):
        jobs.train(plan(precision="float32", image_size=(20, 20)), tmp_path / "moved")
    assert contents(tmp_path / "moved") == before
    (tmp_path / "moved" / "backbone.safetensors").write_bytes(b"")
    with pytest.raises(BareflowError, match="missing or damaged"):
        bareflow.load(tmp_path / "moved")


def test_a_killed_feature_pass_goes_on_where_it_was(plan, tmp_path, monkeypatch):
    monkeypatch.setenv("BAREFLOW_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("bareflow.engine.classifier.LARGEST_BATCH", 10)
    jobs.train(plan(), tmp_path / "first", max_steps=1)
    (file,) = datasets.cache_folder().glob("features/*.float32")
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 3 + 7])
    seen, step = [], engine.Classifier.eval_step
    monkeypatch.setattr(
        engine.Classifier, "eval_step", lambda self, x: seen.append(len(x)) or step(self, x)
    )
    jobs.train(plan(), tmp_path / "second", max_steps=1)
    # Of 48 and 12 images, the first 20 were kept. A smaller batch could round otherwise.
    assert seen == [10] * 5
    assert file.read_bytes() == whole


def test_a_real_backbones_features_do_not_depend_on_where_a_kill_fell(
    real_data, tmp_path, monkeypatch
):
    monkeypatch.setenv("BAREFLOW_CACHE", str(tmp_path / "cache"))
    flags = {"data": real_data / "dogs-vs-cats", "max_images": 20, "image_size": 112}
    monkeypatch.setattr("bareflow.engine.classifier.LARGEST_BATCH", 16)
    jobs.train(jobs.plan(**flags), tmp_path / "first")
    (file,) = datasets.cache_folder().glob("features/*.float32")
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) * 2 // 3])
    jobs.train(jobs.plan(**flags), tmp_path / "second")
    assert zlib.crc32(file.read_bytes()) == zlib.crc32(whole)


@pytest.mark.parametrize(("cats", "dogs"), [(10, 10), (100, 5)])
def test_small_and_unbalanced_sets_of_real_photos(real_data, tmp_path, cats, dogs):
    def link(folder, kind, numbers):
        (tmp_path / folder / kind).mkdir(parents=True)
        for file in sorted(real_data.glob(f"dogs-vs-cats/train/{kind}.*"))[numbers]:
            (tmp_path / folder / kind / file.name).symlink_to(file)

    for kind, count in (("cat", cats), ("dog", dogs)):
        link("few", kind, slice(count))
        link("others", kind, slice(1000, 1050))
    jobs.train(jobs.plan(data=tmp_path / "few", image_size=112), tmp_path / "run")
    assert bareflow.load(tmp_path / "run").evaluate(tmp_path / "others").balanced_accuracy >= 0.9
