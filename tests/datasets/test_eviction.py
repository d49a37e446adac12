import os
import subprocess
import sys

import pytest

from bareflow.datasets import ImageFormat, load
from bareflow.datasets.cache import hold_download, writing
from bareflow.datasets.eviction import trim
from bareflow.errors import BareflowError

FEATURES = f"features/{'a' * 32}-train.float32"


def write(cache, *names):
    for name in names:
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_bytes(bytes(1000))


def left(cache):
    files = (file for file in cache.rglob("*") if file.is_file() and file.suffix != ".lock")
    return {str(file.relative_to(cache)) for file in files}


def test_the_least_recently_used_goes_first(pets, cache, monkeypatch):
    monkeypatch.setenv("BAREFLOW_CACHE_GB", "0.0015")  # Room for two entries of 0.6 MB.

    def use(width):
        before = left(cache)
        load(pets, image_format=ImageFormat(100, width, 3))
        return left(cache) - before

    first, second = use(100), use(101)
    for age, name in enumerate([*first, *second]):
        os.utime(cache / name, (age, age))
    assert not use(100)
    third = use(102)
    assert left(cache) == first | third


def test_what_a_live_process_reads_stays_until_it_dies(pets, cache):
    program = """
import sys
from bareflow.datasets import cache, load
data = load(sys.argv[1])
cache.hold_download(cache.cache_folder() / "downloads/mnist", ["a.gz", "unpacked"])
print(flush=True)
input()
"""
    write(cache, "downloads/mnist/a.gz", "downloads/mnist/unpacked/cat/1.jpg")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, pets], **pipes) as reader:
        reader.stdout.readline()
        held = left(cache)
        trim(cache, 0)
        assert left(cache) == held and len(held) == 4
        reader.kill()
    trim(cache, 0)
    assert not left(cache)


def test_an_entry_in_the_making_stays(cache):
    partial = FEATURES.replace("/", "/.") + ".partial"
    with writing(cache / FEATURES):
        write(cache, partial)
        trim(cache, 0)
        assert left(cache) == {partial}
    trim(cache, 0)
    assert not left(cache)


def test_other_files_are_neither_removed_nor_counted(cache, monkeypatch):
    others = {"notes", "photos/1.jpg", f"photos/{'b' * 24}", "features/a.float32"}
    others |= {"downloads/film.mp4", "downloads/mnist/mine.txt"}
    earlier = f"photos/{'c' * 24}"
    write(cache, *others, FEATURES, earlier, f"{earlier}.lock", "downloads/mnist/a.gz")
    held = {}
    monkeypatch.setattr("bareflow.datasets.cache._held_downloads", held)
    hold_download(cache / "downloads/mnist", ["a.gz"])
    held.popitem()[1].close()
    everything = left(cache)
    trim(cache, 3100)
    assert left(cache) == everything
    trim(cache, 0)
    assert left(cache) == others


@pytest.mark.parametrize("limit", ["lots", "-1"])
def test_a_senseless_limit_is_refused(pets, cache, monkeypatch, limit):
    monkeypatch.setenv("BAREFLOW_CACHE_GB", limit)
    with pytest.raises(BareflowError, match="BAREFLOW_CACHE_GB must be a number"):
        load(pets)
