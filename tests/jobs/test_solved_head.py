"""The default plan, on a tiny backbone that is registered as any network is."""

import csv
import io
import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import assert_same_run, call, contents, stripes, write_photos

import bareflow
from bareflow import BareflowError, datasets, engine, jobs, models
from bareflow import layers as L
from bareflow.engine.store.run_folder import RunFolder
from bareflow.engine.weights import weights_of
from bareflow.jobs import auditing, challenger
from bareflow.jobs.predicting import Prediction
from bareflow.jobs.sorting import Sorter


def tiny(classes):
    blocks = {f"block{n}": L.Residual(L.Sequential(L.Dense(8), L.Tanh())) for n in range(2)}
    first = {"patches": L.PatchEmbedding(8, 4), "tokens": L.Tokens()}
    mix = L.Residual(L.MultiHeadAttention(2))
    backbone = L.Sequential(**first, mix=mix, **blocks, norm=L.LayerNorm(), pool=L.FirstToken())
    return L.Sequential(backbone=backbone, head=L.Dense(classes))


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("solved")
    photos = write_photos(folder / "photos", 60)
    (photos / "green" / "1.png").rename(photos / "red" / "wrong.png")
    depths = ("backbone/block0", "backbone/block1")
    with pytest.MonkeyPatch.context() as patch:
        row = models.Architecture("tiny", tiny, None, "transfer", None, depths, multiple=4)
        patch.setitem(models.ARCHITECTURES, "tiny", row)
        jobs.train(
            jobs.plan(model="tiny", init="scratch", data=photos, max_steps=1), folder / "first"
        )
        bareflow.load(folder / "first").export("safetensors", folder / "weights")
        flags = {
            "model": "tiny",
            "init": folder / "weights",
            "data": photos,
            "precision": "float32",
        }
        request = jobs.plan(**flags, image_size=15)
        yield folder, request, jobs.train(request, folder / "run")


def test_every_photo_trains_and_is_scored_without_itself(solved):
    folder, _, outcome = solved
    score = json.loads(call("evaluate", f"--run_dir={folder / 'run'}", "--json").stdout)
    assert (score["split"], score["count"]) == ("cross-validated", 60)
    assert 0.9 < score["accuracy"] == outcome.score.accuracy < 1
    model = bareflow.load(folder / "run", precision="float32")
    fitted, row = (
        model.evaluate(split="train"),
        np.genfromtxt(folder / "run/history.csv", delimiter=",", names=True),
    )
    assert fitted.count == 60 and fitted.loss == pytest.approx(row["train_loss"], rel=1e-2)
    assert fitted.loss < outcome.score.loss and model.image_format.height == 16


def test_the_wrong_label_leads_the_suspects_and_is_in_the_report(solved):
    run = solved[0] / "run"
    rows = list(csv.DictReader(io.StringIO((run / "suspects.csv").read_text())))
    assert len(rows) == 60 and list(rows[0]) == ["path", "label", "suggested", "probability"]
    # The tiny backbone is untrained, and misreads one other photo as well.
    first = [(Path(row["path"]).name, row["label"], row["suggested"]) for row in rows[:2]]
    assert ("wrong.png", "red", "green") in first
    page = (run / "report.html").read_text()
    assert "wrong.png" in page.partition("probably wrong")[2].partition("</section>")[0]
    assert "Going from 30 to 60 images" in page


def test_a_label_that_is_ruled_out_is_more_doubtful_than_a_close_second(tmp_path):
    data = datasets.from_arrays(stripes(3), rule=datasets.SplitRule(validation=0))
    held_out = np.log([[0.3, 0.69, 0.01], [0.5, 0.01, 0.49], [0.1, 0.1, 0.8]])
    auditing.write_suspects(RunFolder(tmp_path), data, held_out)
    rows = list(csv.reader(io.StringIO((tmp_path / "suspects.csv").read_text())))[1:]
    assert [row[1:3] for row in rows] == [["1", "0"], ["0", "1"], ["2", "0"]]
    assert float(rows[0][3]) == pytest.approx(0.5 / 0.51)


def test_the_same_command_changes_nothing_and_steps_are_refused(solved, tmp_path):
    folder, request, outcome = solved
    run = shutil.copytree(folder / "run", tmp_path / "run")
    assert jobs.train(request, run).score.loss == outcome.score.loss
    assert_same_run(run, folder / "run")
    with pytest.raises(BareflowError, match=r"(?s)solved for, and --epochs.*--restart"):
        jobs.train(jobs.plan(epochs=5), run)
    assert not jobs.train(request, tmp_path / "late", max_minutes=0).finished
    jobs.train(jobs.plan(), tmp_path / "late")
    assert_same_run(run, tmp_path / "late")


def test_added_photos_cost_only_themselves(solved, tmp_path, monkeypatch):
    folder, request, _ = solved
    photos = shutil.copytree(folder / "photos", tmp_path / "photos")
    for number, image in enumerate(stripes(6, 16, seed=7)[0][::3]):
        Image.fromarray(image).save(photos / "red" / f"new{number}.png")
    seen, step = [], engine.Classifier.eval_step
    monkeypatch.setattr(engine.Classifier, "eval_step", lambda s, x: seen.append(x) or step(s, x))
    assert jobs.train(request, tmp_path / "run", data=photos).score.count == 62
    assert [len(np.unique(batch, axis=0)) for batch in seen] == [2]  # Repeats fill the batch up.


@pytest.mark.parametrize("source", ["run", "export"])
def test_it_can_be_started_from_with_its_head(solved, tmp_path, source):
    folder, model = solved[0], bareflow.load(solved[0] / "run", precision="float32")
    model.export("safetensors", tmp_path / "export")
    init = folder / "run" if source == "run" else tmp_path / "export"
    flags = {"model": "tiny", "data": folder / "photos", "freeze": (), "learning_rate": 1e-30}
    jobs.train(jobs.plan(init=init, max_steps=1, **flags), tmp_path / "next")
    images = stripes(3, 16)[0]
    ours, theirs = (
        m.predict(images) for m in (model, bareflow.load(tmp_path / "next", precision="float32"))
    )
    np.testing.assert_allclose(
        [p.probabilities for p in ours], [p.probabilities for p in theirs], atol=1e-4
    )


@pytest.mark.parametrize("is_better", [False, True])
def test_finetuning_holds_photos_out_and_is_served_only_if_better(
    solved, tmp_path, monkeypatch, is_better
):
    run = shutil.copytree(solved[0] / "run", tmp_path / "run")
    monkeypatch.setattr(challenger, "is_clear_gain", lambda gains: is_better)
    outcome = jobs.train(jobs.plan(finetune_epochs=1), run)
    model = bareflow.load(run, precision="float32")
    assert (
        "fine-tuning" in model.checkpoint
    ) == is_better and model.checkpoint == outcome.checkpoint
    score = model.evaluate()
    assert score.count == (12 if is_better else 60) and score.accuracy > 0.8
    assert score.loss == pytest.approx(outcome.score.loss, rel=1e-3)
    page = " ".join(outcome.report.read_text().split())
    assert ("<title>run/finetune/head</title>" if is_better else "<title>run</title>") in page
    assert ("head. Left out: 48 that trained" in page) == is_better
    assert ("as it was before fine-tuning" in page) == is_better


def test_finetuning_spares_the_shallow_half_and_more_of_it_is_solved_again(
    solved, tmp_path, monkeypatch
):
    run = shutil.copytree(solved[0] / "run", tmp_path / "run")
    monkeypatch.setattr(challenger, "is_clear_gain", lambda gains: True)
    weights = [weights_of(bareflow.load(run).classifier.net)]
    for epochs in 1, 2:
        jobs.train(jobs.plan(finetune_epochs=epochs), run)
        weights.append(weights_of(bareflow.load(run).classifier.net))
    for old, new in pairwise(weights):
        moved = {"/".join(p.split("/")[:2]) for p in old if not np.array_equal(old[p], new[p])}
        assert moved == {"backbone/block1", "backbone/norm", "head/kernel", "head/bias"}
    again = jobs.train(jobs.plan("transfer", init=run), tmp_path / "again").score
    assert (again.count, again.left_out) == (12, 48)  # The backbone has learned the others.


def test_a_narrow_win_is_not_enough():
    assert not challenger.is_clear_gain(np.array([1.0, -0.9] * 10))
    assert challenger.is_clear_gain(np.array([1.0, -0.3] * 10))


@pytest.mark.parametrize("name", ["run", "first"])
def test_predict_flags_the_unfamiliar_and_sorts_copies(solved, tmp_path, name):
    new = tmp_path / "new"
    write_photos(new, 3)
    Image.fromarray(np.tile(np.uint8([[0], [255]]), (8, 16)) * np.uint8(1)).save(new / "odd.png")
    flags = [
        f"--run_dir={solved[0] / name}",
        "--flag_unfamiliar",
        f"--sort_into={new / 'sorted'}",
        new,
    ]
    rows = list(csv.DictReader(io.StringIO(call("predict", *flags).stdout)))
    assert {Path(row["path"]).name for row in rows if row["unfamiliar"] == "1"} == {"odd.png"}
    assert (new / "sorted/_unfamiliar/odd.png").read_bytes() == (new / "odd.png").read_bytes()
    before = contents(new)
    call("predict", *flags)
    assert contents(new) == before and len(before) == 8


def test_a_class_name_is_never_a_path_and_no_file_is_replaced(tmp_path):
    classes = ("../up", "/root", "..", "_doubtful", "a/b", "A_b")
    sorter = Sorter(tmp_path / "sorted", classes)
    for number, row in enumerate([*np.eye(6), np.full(6, 1 / 6), np.eye(6)[0]]):
        (tmp_path / "photo.jpg").write_text(str(number))
        sorter.copy(tmp_path / "photo.jpg", Prediction(classes, row))
    copies = {file.read_text(): file.parent for file in (tmp_path / "sorted").glob("*/*")}
    assert len(copies) == 8 and len(set(copies.values())) == 7 and copies["6"].name == "_doubtful"
    assert {file.name for file in tmp_path.iterdir()} == {"sorted", "photo.jpg"}


def test_a_swapped_tag_is_suggested_as_a_swap():
    labels = np.array([[1, 0, 0], [1, 0, 0]], np.uint8)
    suggested, log_odds = auditing._other_tags(np.array([[-5, 2, -3], [4, -1, -3]]), labels)
    assert suggested.tolist() == [[0, 1, 0], [1, 1, 0]] and log_odds.tolist() == [5, -1]
