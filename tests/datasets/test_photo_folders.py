import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from bareflow.datasets import ImageFormat, Source, SplitRule, load, load_for_scoring
from bareflow.errors import BareflowError

WHOLE = SplitRule(validation=0)
FORMAT = ImageFormat(8, 8, 3)


def described(data):
    """Each file's split and class, having checked its pixels against another decoder."""
    found = {}
    for split in filter(None, (data.train, data.validation, data.test)):
        for path, image, label in zip(split.paths, split.inputs[:], split.labels, strict=True):
            expected = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
            np.testing.assert_array_equal(image, expected)
            found[path] = f"{split.name} {data.classes[label]}"
    return found


LAYOUTS = {
    "classes": {"a/1.png": "train a", "b/deep/1.png": "train b", "b/2.png": "train b"},
    "wrapped": {"x/y/a/1.png": "train a", "x/y/b/1.png": "train b", "x/preview.png": None},
    "splits": {
        "x/Training/a/1.png": "train a",
        "x/Training/b/1.png": "train b",
        "x/VAL/b/1.png": "validation b",
        "x/Testing/A/1.png": "test a",
        "x/papers/1.png": None,
    },
    "kaggle": {"train/cat.0.jpg": "train cat", "train/dog.0.jpg": "train dog", "test1/1.jpg": None},
    "doubled": {
        "train/train/cat.0.jpg": "train cat",
        "train/train/dog.0.jpg": "train dog",
        "test/test/1.jpg": None,
    },
    "flat": {"cat.0.jpg": "train cat", "dog.10.jpg": "train dog", "stray.jpg": None},
    "vehicles": {"car/1.png": "train car", "train/1.png": "train train"},
    "named vehicles": {"car/car.1.png": "train car", "train/train.1.png": "train train"},
    "spellings": {
        "train/cafe\u0301/\udcff.png": "train caf\xe9",
        "train/猫 [1], x/1.png": "train 猫 [1], x",
        "train/\udce9/1.png": "train \\xe9",
        "test/caf\xe9/1.png": "test caf\xe9",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(make_photos, layout):
    root = make_photos(layout)
    expected = {str(root / file): what for file, what in layout.items() if what}
    assert described(load(root, rule=WHOLE)) == expected


def test_linked_folders(make_photos):
    root = make_photos(["a/1.png"])
    (root / "b").symlink_to(make_photos(["2.png"], "elsewhere"))
    (root / "a/up").symlink_to(root.parent)
    assert sorted(described(load(root, rule=WHOLE)).values()) == ["train a", "train b"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([".hidden/1.png"], "set holds no images"),
        (["cat/1.png", "cat/2.png"], "single class, 'cat'"),
        (["train/1.png", "test/1.png"], "no labels"),
        (["test/a/1.png", "test/b/1.png"], "no labelled training images"),
        (["train/a/1.png", "train/b/1.png", "val/fox/1.png"], "Unknown class 'fox'"),
    ],
)
def test_mistakes(make_photos, files, message):
    with pytest.raises(BareflowError, match=message):
        load(make_photos(files))


def test_bad_files_and_empty_folders_are_reported(pets, caplog):
    (pets / "cat/empty.jpg").touch()
    (pets / "dog/cut.png").write_bytes((pets / "dog/0.png").read_bytes()[:100])
    (pets / "fox").mkdir()
    for _ in "cold", "warm":
        data = load(pets, rule=WHOLE)
        reasons = {Path(item.path).name: item.reason[:13] for item in data.skipped}
        assert reasons == {"empty.jpg": "the file is e", "cut.png": "it is cut off"}
        assert len(data.train) == 20
    assert "Skipped 2 files" in caplog.text
    assert "fox: it holds no images" in caplog.text


def test_place_names_and_size_change_neither_split_nor_fingerprint(pets, tmp_path):
    moved = shutil.copytree(pets, tmp_path / "moved [1]", copy_function=shutil.copy)
    for path in list(moved.glob("*/*")):
        path.rename(path.with_name(f"x{9 - int(path.stem)}.png"))
    here, there = load(pets), load(moved)
    np.testing.assert_array_equal(here.train.inputs[:], there.train.inputs[:])
    assert here.fingerprint == there.fingerprint
    assert here.fingerprint == load(pets, image_format=ImageFormat(4, 4, 1)).fingerprint
    assert there.name == "moved-1"


def test_a_limit_is_met_despite_damage_and_whatever_is_cached(make_photos, caplog):
    caplog.set_level("INFO")
    root = make_photos([f"{label}.{n}.png" for label in ("cat", "dog") for n in range(40)])
    for n in range(8):
        (root / f"cat.{n}.png").write_bytes(b"")
    rule = SplitRule(validation=0.1, test=0.5, limit=20, balanced=True)
    data = load(root, rule=rule)
    splits = data.train, data.validation, data.test
    assert [np.bincount(split.labels).tolist() for split in splits] == [[4, 4], [1, 1], [5, 5]]
    assert f"Using 20 of the {80 - len(data.skipped)} images" in caplog.text
    load(root)
    assert described(load(root, rule=rule)) == described(data)


@pytest.mark.parametrize(
    ("sizes", "mode", "expected"),
    [
        ([(28, 20)] * 3, "L", (28, 20, 1)),
        ([(28, 28)] * 3, "RGB", (28, 28, 3)),
        ([(64, 64)] * 3, "L", (64, 64, 3)),
        ([(30, 90), (70, 50), (99, 99)], "RGB", (50, 50, 3)),
        ([(230, 300)] * 3, "RGB", (224, 224, 3)),
    ],
)
def test_the_format_comes_from_the_headers(make_photos, sizes, mode, expected):
    for n, size in enumerate(sizes):
        root = make_photos([f"{n}/1.png"], size=size, mode=mode)
    assert Source(root).image_format == load(root).image_format == ImageFormat(*expected)


def test_scoring_picks_a_split_and_matches_names(make_photos):
    root = make_photos(["train/a/1.png", "train/b/1.png", "val/a/1.png", "test/b/1.png"])

    def score(source, split=None, classes=("c", "b", "a")):
        found, _ = load_for_scoring(source, image_format=FORMAT, classes=classes, split=split)
        return found.name, sorted(found.labels.tolist())

    assert score(root) == score(root, classes=["c", "b"]) == ("test", [1])
    assert score(root, "all") == ("all", [1, 1, 2, 2])
    assert score(root / "train") == ("all", [1, 2])
    assert score(root / "train/a") == ("all", [2])
    shutil.rmtree(root / "test")
    assert score(root) == ("validation", [2])
    with pytest.raises(BareflowError, match="no test split"):
        score(root, "test")
    with pytest.raises(BareflowError, match="Unknown class 'a'"):
        score(root, classes=["b", "c"])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('file,label\ntrain/1.png,cat\n"train/2, é.png",dog\n', "utf-8"),
        ("Pets\r\n\r\nKlasse;Datei\r\ncat;train\\1.png\r\ndog;2, é.png\r\n;\r\n", "utf-8-sig"),
        ("1.png\tcat\n2, e\u0301.PNG\t dog \n", "utf-16"),
        (',id,breed,age\n0,1,cat,3\n1,"2, é",dog,4\n', "utf-8"),
    ],
)
def test_tables(make_photos, text, encoding):
    root = make_photos(["train/1.png", "train/2, é.png", "test/1.png"])
    (root / "train.csv").write_bytes(text.encode(encoding))
    expected = {f"{root}/train/1.png": "train cat", f"{root}/train/2, é.png": "train dog"}
    assert described(load(root / "train.csv", rule=WHOLE)) == expected


def test_a_table_with_splits_outside_paths_and_a_likely_typo(pets, make_photos, caplog):
    table = make_photos(["1.png"], "tables") / "a.csv"
    rows = ["1.png,Cat,train", "../set/cat/0.png,cat,train", f"{pets}/cat/1.png,cat,test"]
    table.write_text("\n".join(["file,label,split", *rows]))
    assert sorted(described(load(table)).values()) == ["test cat", "train Cat", "train cat"]
    assert "'Cat', 'cat' count as separate" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\ncat/0.png,a\ngone.png,b", "line 3: there is no image file 'gone.png'"),
        ("file,label\ncat/0.png,a\n,b", "line 3: there is no image file"),
        ("cat/0.png,a\ncat/1.png,", "line 2: cat/1.png has no label"),
        ("cat/0.png,a\ncat/0.png,b", "line 2: cat/0.png is listed above"),
        ("0.png,a", "could be 'cat/0.png', 'dog/0.png'"),
        ("file,age,size\ncat/0.png,1,2", "which column"),
        ("", "no rows"),
    ],
)
def test_mistakes_in_tables(pets, text, message):
    (pets / "labels.csv").write_text(text)
    with pytest.raises(BareflowError, match=message):
        load(pets / "labels.csv")


def test_real_fruits(real_data):
    """Of its 525 and 735 held-out frames, a few cannot be told from one in an earlier split."""
    data = load(real_data / "fruits-360")
    sizes = len(data.classes), len(data.train), len(data.validation), len(data.test)
    left_out = sum(copy.use.startswith("left out") for copy in data.duplicates)
    assert sizes[:2] == (21, 21 * 100) and sum(sizes[2:]) + left_out == 21 * (25 + 35)
    assert left_out < 25
