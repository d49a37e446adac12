import shutil
import subprocess

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from fontTools.ttLib import TTCollection
from matplotlib import font_manager

from bareflow.reports import fonts
from bareflow.reports.confusion import draw_confusion
from bareflow.reports.page import write_report

# Matplotlib warns whenever it draws an empty box for a character.
pytestmark = pytest.mark.filterwarnings("error")


def font_of_triangles(family, characters):
    """Each character is a triangle of its own width."""
    names = {ord(character): f"glyph{ord(character)}" for character in characters}
    glyphs = {".notdef": TTGlyphPen(None).glyph()}
    for number, name in enumerate(names.values(), 1):
        pen = TTGlyphPen(None)
        pen.moveTo((0, 0))
        pen.lineTo((0, 700))
        pen.lineTo((300 * number, 0))
        pen.closePath()
        glyphs[name] = pen.glyph()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap(names)
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": family, "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    return builder.font


@pytest.fixture
def font_folder(tmp_path, monkeypatch):
    """All of the machine's fonts. Matplotlib's cached list knows none that a test puts there."""
    folder = tmp_path / "fonts"
    folder.mkdir()
    monkeypatch.setattr(fonts, "findSystemFonts", lambda: font_manager.findSystemFonts([folder]))
    monkeypatch.setattr(fonts.fontManager, "ttflist", list(fonts.fontManager.ttflist))
    fonts._search.cache_clear()
    yield folder
    fonts._search.cache_clear()


@pytest.fixture
def draw(scores_of):
    return lambda *classes: draw_confusion(scores_of(np.eye(len(classes), dtype=int)), classes)


def test_names_are_drawn_from_whichever_fonts_have_them(font_folder, draw, caplog):
    collection = TTCollection()
    collection.fonts = [font_of_triangles("First", "ก"), font_of_triangles("Second", "猫狗")]
    collection.save(font_folder / "both.ttc")
    (font_folder / "damaged.ttf").write_bytes(b"not a font")
    assert not np.array_equal(draw("猫 1", "狗ก"), draw("狗 1", "猫ก"))
    assert not caplog.records


def test_a_sans_serif_face_is_preferred(font_folder):
    for file, family in ("a", "Any Serif SC"), ("b", "Any Sans JP"), ("c", "Any Sans SC"):
        font_of_triangles(family, "猫").save(font_folder / f"{file}.ttf")
    assert fonts.choose_fonts("猫").families[1:] == [f"{font_folder / 'c.ttf'}, face 0"]


def test_without_a_font_the_plot_numbers_and_the_page_names(
    font_folder, draw, make_report, tmp_path, caplog
):
    font_of_triangles("Last Resort", "猫狗").save(font_folder / "boxes.ttf")
    classes = "猫", "fox", "a 狗"
    write_report(tmp_path, make_report(classes))
    assert np.array_equal(draw(*classes), draw("#0", "fox", "#2"))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert '>2</td><td class="name">a 狗<' in page
    (line,) = caplog.messages
    assert "狗 猫" in line and "apt install fonts-noto-cjk" in line and "\n" not in line


def test_european_names_start_no_search(monkeypatch, draw):
    monkeypatch.setattr(fonts, "_search", None)
    assert not np.array_equal(draw("яблоко", "jabłko"), draw("#0", "#1"))


def test_the_machines_own_chinese_font_is_found(draw):
    if not (shutil.which("fc-list") and subprocess.check_output(["fc-list", ":lang=zh-cn"])):
        pytest.skip("no Chinese font is installed")
    assert not np.array_equal(draw("苹果 <a_b>", "蘋果"), draw("蘋果 <a_b>", "苹果"))
