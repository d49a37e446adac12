"""Copies, groups and what has trained before never lie across a split."""

import logging
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from bareflow import BareflowError, datasets
from bareflow.datasets.examples import TRAIN, VALIDATION
from bareflow.datasets.splitting import SplitRule, assign_sides


@pytest.fixture
def save(tmp_path):
    """Writes a smooth picture that is new, or another view of the file `like`."""
    rng = np.random.default_rng(0)

    def write(name, like=None):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if like:
            return Image.open(tmp_path / like).resize((48, 48)).save(tmp_path / name, quality=85)
        pixels = cv2.resize(rng.integers(0, 256, (5, 5, 3), np.uint8), (64, 64))
        Image.fromarray(pixels).save(tmp_path / name)

    return write


def names(split):
    return {Path(path).name for path in split.paths}


def pets(save, folder, count):
    for number in range(count):
        save(f"{folder}/{('cat', 'dog')[number % 2]}/{Path(folder).name}{number}.png")


def test_copies_leave_the_users_own_test_split(save, tmp_path, caplog):
    pets(save, "set/train", 20)
    pets(save, "set/test", 4)
    shutil.copy(tmp_path / "set/train/cat/train0.png", tmp_path / "set/test/cat/same.png")
    save("set/test/dog/smaller.jpg", like="set/train/dog/train1.png")
    data = datasets.load(tmp_path / "set", rule=SplitRule(validation=0))
    assert names(data.test) == {f"test{number}.png" for number in range(4)}
    assert "Left out 2 test images" in caplog.text
    assert {(Path(copy.path).name, copy.use) for copy in data.duplicates} == {
        *((name, "train") for name in ("train0.png", "train1.png")),
        *((name, "left out of the test score") for name in ("same.png", "smaller.jpg")),
    }

    before = data.as_format_1(data.image_format)
    assert len(before.test) == 6 and names(before.test.without_leaks()) == names(data.test)


def test_a_picture_with_two_labels_is_left_out_and_listed(save, tmp_path):
    pets(save, "set", 20)
    save("set/dog/also.jpg", like="set/cat/set0.png")
    data = datasets.load(tmp_path / "set")
    assert len(data.train) + len(data.validation) == 19
    assert {Path(item.path).name for item in data.skipped} == {"set0.png", "also.jpg"}


def test_augmented_copies_keep_to_one_side_which_keeps_its_share(save, tmp_path):
    for number in range(120):
        save(f"set/{('cat', 'dog')[number // 60]}/shot{number // 3}_jpg.rf.{number:032x}.jpg")
    data = datasets.load(tmp_path / "set")
    train, validation = ({n.split("_")[0] for n in names(s)} for s in (data.train, data.validation))
    assert (len(train), len(validation)) == (32, 8) and not train & validation


@pytest.mark.parametrize("group_by", ["folder", 2, "-1", r"^(p\d+)_", r"/(p\d+)/", "Patient"])
def test_a_patient_keeps_to_one_side(save, tmp_path, group_by):
    rows = ["file,label,patient"]
    for number in range(60):
        patient, label = f"p{number // 6}", "ab"[number % 6 < 2]
        save(f"set/{label}/{patient}/{patient}_{number}.png")
        rows.append(f"{label}/{patient}/{patient}_{number}.png,{label},{patient}")
    (tmp_path / "set/labels.csv").write_text("\n".join(rows))
    source = tmp_path / ("set/labels.csv" if group_by == "Patient" else "set")
    data = datasets.load(source, group_by=group_by)
    train, validation = ({n.split("_")[0] for n in names(s)} for s in (data.train, data.validation))
    assert (len(train), len(validation)) == (8, 2) and not train & validation


@pytest.mark.parametrize(
    ("group_by", "message"),
    [
        ("patient", "finds no group"),
        (2, "finds no group"),
        (1, "none can be held"),
        ("(", "pattern"),
    ],
)
def test_a_grouping_that_cannot_work_is_refused(save, tmp_path, group_by, message):
    pets(save, "set", 10)
    with pytest.raises(BareflowError, match=message):
        datasets.load(tmp_path / "set", group_by=group_by)


def test_a_patient_in_two_of_the_users_splits_leaves_the_later(save, tmp_path, caplog):
    for name in ("train/a/p1_1", "train/b/p2_1", "test/a/p1_2", "test/a/p3_1"):
        save(f"set/{name}.png")
    data = datasets.load(tmp_path / "set", group_by="^p.", rule=SplitRule(validation=0))
    assert names(data.test) == {"p3_1.png"} and "whose group" in caplog.text


def test_what_has_trained_is_never_held_out_however_far_back(save, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    pets(save, "first", 20)
    pets(save, "second", 20)
    first = datasets.load(tmp_path / "first")
    second = datasets.load(tmp_path / "second", seen=first.seen)
    for file in list(tmp_path.glob("*/*/*.png")):
        save(f"third/{file.parent.name}/{file.stem}.jpg", like=file)
    seen = datasets.Seen.from_arrays(second.seen.arrays())
    third = datasets.load(tmp_path / "third", seen=seen, rule=SplitRule(validation=0.5))
    held = {name.replace("jpg", "png") for name in names(third.validation)}
    assert held == names(first.validation) | names(second.validation)
    assert "trained on 32 of these" in caplog.text


def test_adding_photos_moves_few_of_the_old_ones(save, tmp_path):
    pets(save, "set", 100)
    before = names(datasets.load(tmp_path / "set").validation)
    for number in range(10):
        save(f"set/cat/new{number}.png")
    after = {name for name in names(datasets.load(tmp_path / "set").validation) if "set" in name}
    assert len(before) == 20 and len(before ^ after) <= 3


def test_a_limit_spares_the_decoding_of_the_rest(save, tmp_path):
    pets(save, "set", 100)
    data = datasets.load(tmp_path / "set", rule=SplitRule(limit=20))
    assert (len(data.train), len(data.validation)) == (16, 4) and len(data.inventory) < 35


@settings(deadline=None, derandomize=True, max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=1), st.integers(0, 99))
def test_any_families_move_whole_and_every_class_trains(rows, seed):
    labels, keys = np.array(rows).T
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    own, families, trained = np.zeros(len(rows), np.int8), firsts[which], keys == 0
    sides = assign_sides(own, labels, keys, families, trained, SplitRule(0.4), seed, ordered=False)
    assert (sides == sides[families]).all() and set(sides) <= {TRAIN, VALIDATION}
    assert set(labels[sides == TRAIN]) == set(labels) and (sides[trained] == TRAIN).all()


@pytest.mark.parametrize(("heading", "held"), [("is_valid", "validation"), ("IsTest", "test")])
def test_a_column_of_yes_and_no_holds_rows_out(save, tmp_path, heading, held):
    pets(save, "set", 10)
    files = sorted(tmp_path.glob("set/*/*"))
    rows = [f"{file},{file.parent.name},{file.name == 'set3.png'}" for file in files]
    (tmp_path / "labels.csv").write_text("\n".join([f"path,label,{heading}", *rows]))
    assert names(getattr(datasets.load(tmp_path / "labels.csv"), held)) == {"set3.png"}
