import re

import cv2
import numpy as np
import pytest

from bareflow.reports.page import write_report
from bareflow.reports.records import Report


def words(folder, section=None):
    """The page's text, or one section's, with single spaces in place of the tags."""
    page = (folder / "report.html").read_text(encoding="utf-8")
    if section:
        page = page.split(f'id="{section}"')[1].split("</section>")[0]
    return " ".join(re.sub(r"<[^>]*>", " ", page).split())


def test_page_holds_every_part_of_the_report(tmp_path, make_report, scores_of):
    write_report(tmp_path, make_report(scores=scores_of(np.array([[6, 2], [1, 11]]))))
    assert "Split: validation , with 20 images in 2 classes" in words(tmp_path)
    assert "the best by validation, epoch 3" in words(tmp_path)
    assert "Accuracy 85.00% Balanced accuracy 83.33% Loss 0.25" in words(tmp_path)
    for section, expected in {
        "curves": "2 20 0.5 75.00% 0.75 65.00% 0.001",
        "confusion": "cat dog cat 6 2 dog 1 11",
        "classes": "0 cat 85.7% 75.0% 80.0% 8 1 dog 84.6% 91.7% 88.0% 12",
        "mistakes": "Labelled cat Predicted dog (87.5%) photos/1.jpg",
        "filters": "3 × 3 × 3 × 8",
        "skipped": "photos/empty.jpg the file is empty",
        "layers": "conv Conv2D 20 × 30 × 8 216 129,600",
        "settings": "optimizer adam",
    }.items():
        assert expected in words(tmp_path, section)
    assert "234 parameters, 129,616 multiply-adds" in words(tmp_path, "layers")
    for name in "curves.png", "confusion.png":
        assert cv2.imread(str(tmp_path / name)).std() > 10


def test_report_without_results_removes_the_pictures_of_an_earlier_one(tmp_path, make_report):
    write_report(tmp_path, make_report())
    write_report(tmp_path, Report("new", {}, ["cat", "dog"]))
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
    assert "No epoch has finished yet" in words(tmp_path)


@pytest.mark.filterwarnings("error")
def test_diverged_run_of_one_epoch_without_validation(tmp_path, make_report):
    row = {"epoch": 1, "step": 5, "train_loss": np.nan, "train_accuracy": 1.0}
    filters = np.full((3, 3, 1, 2), np.nan)
    write_report(tmp_path, make_report(history=[row], scores=None, filters=filters))
    assert "1 5 nan 100.00%" in words(tmp_path, "curves")


def test_many_classes_lead_with_the_worst_and_every_list_is_bounded(
    tmp_path, make_report, scores_of
):
    confusion = 10 * np.eye(1500, dtype=int)
    confusion[1400, 7], confusion[3, 4], confusion[5, 5] = 30, 2, 0
    confusion[4, 4] = 18  # So that a share of the row differs from a share of the column.
    report = make_report(
        [f"c{index}" for index in range(1500)],
        scores=scores_of(confusion),
        skipped=[("a.jpg", "empty")] * 50_000,
    )
    write_report(tmp_path, report)
    assert "c1400 c7 30 75.0% c3 c4 2 16.7%" in words(tmp_path, "pairs")
    assert "Images 7 c7 25.0% 100.0% 40.0% 10 1400 c1400" in words(tmp_path, "classes")
    assert " c5 " not in words(tmp_path, "classes"), "a class with no images is not weak"
    assert "the weakest 1,000 of 1,500" in words(tmp_path, "classes")
    assert "the first 200 of 50,000" in words(tmp_path, "skipped")
    assert (tmp_path / "report.html").stat().st_size < 600_000
