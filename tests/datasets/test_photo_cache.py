import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from bareflow.datasets import ImageFormat, SplitRule, load, read_image
from bareflow.datasets.photos import photo_cache
from bareflow.errors import BareflowError

FORMAT = ImageFormat(8, 8, 3)


def checked_load(root):
    data = load(root, rule=SplitRule(validation=0))
    assert sorted(data.train.paths) == sorted(map(str, root.glob("*/*")))
    expected = [read_image(path, FORMAT) for path in data.train.paths]
    np.testing.assert_array_equal(data.train.inputs[:], expected)
    return data


def entries(cache):
    return [path for path in (cache / "photos").iterdir() if path.suffix != ".lock"]


def start_loading(root, preparation=""):
    code = f"""
import os, pathlib, resource, sys
from bareflow.datasets.photos import photo_cache
from bareflow.datasets import load
def die(*_): os.kill(os.getpid(), 9)
{preparation}
print(load(sys.argv[1]).fingerprint)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-B", "-c", code, root], text=True, **pipes)


def test_only_what_changed_is_decoded_again(pets, make_photos, cache, monkeypatch):
    decoded, decode = [], photo_cache.decode
    monkeypatch.setattr(photo_cache, "decode", lambda *args: decoded.append(1) or decode(*args))
    first = checked_load(pets)
    pixels = first.train.inputs[:]
    checked_load(pets)
    assert len(decoded) == 20

    changed = pets / "cat/0.png"
    before = changed.stat()
    changed.write_bytes((pets / "cat/1.png").read_bytes())
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert changed.stat().st_size == before.st_size
    fingerprints = {first.fingerprint, checked_load(pets).fingerprint}
    (pets / "dog/1.png").unlink()
    fingerprints.add(checked_load(pets).fingerprint)
    make_photos(["dog/new.png"])
    fingerprints.add(checked_load(pets).fingerprint)
    assert (len(decoded), len(fingerprints), len(entries(cache))) == (22, 4, 1)
    np.testing.assert_array_equal(first.train.inputs[:], pixels)


def test_rows_of_removed_photos_are_dropped(pets, make_photos, cache):
    load(pets)
    (entry,) = entries(cache)
    before = entry.stat().st_size
    for path in list(pets.glob("*/[1-9].png")):
        path.unlink()
    make_photos(["dog/new.png"])
    checked_load(pets)
    assert entry.stat().st_size < before / 4


def test_formats_of_one_size_do_not_share_pixels(pets, cache):
    for image_format in FORMAT, ImageFormat(8, 8, 3, 0.5):
        train = load(pets, image_format=image_format).train
        np.testing.assert_array_equal(train.inputs[:][0], read_image(train.paths[0], image_format))


@pytest.mark.parametrize("step", ["decode", "_write_index", "sync"])
def test_a_kill_leaves_nothing_behind(pets, make_photos, cache, step):
    load(pets)
    make_photos(["dog/new.png"])
    process = start_loading(pets, f"photo_cache.{step} = die")
    process.communicate()
    assert (process.returncode, len(entries(cache))) == (-signal.SIGKILL, 2)
    checked_load(pets)
    assert len(entries(cache)) == 1


def test_processes_at_once_decode_each_photo_once(pets, cache):
    slowly = """
import time
decode = photo_cache.decode
photo_cache.decode = lambda *args: (os.write(2, b"#"), time.sleep(0.02), decode(*args))[2]
"""
    processes = [start_loading(pets, slowly) for _ in range(3)]
    outputs, marks = zip(*(process.communicate() for process in processes), strict=True)
    assert set(outputs) == {load(pets).fingerprint + "\n"}
    assert "".join(marks) == "#" * 20


def test_a_refused_write_is_a_clear_error(pets, cache):
    process = start_loading(pets, "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))")
    assert "BareflowError: Cannot write to the cache" in process.communicate()[1]
    assert entries(cache) == []


def test_an_unusable_cache_folder_is_a_clear_error(pets, cache):
    cache.touch()
    with pytest.raises(BareflowError, match="BAREFLOW_CACHE"):
        load(pets)


@pytest.mark.parametrize("kept", [0, 5, 1000, -1])
def test_a_damaged_cache_is_rebuilt(pets, cache, kept):
    load(pets)
    (entry,) = entries(cache)
    entry.write_bytes(entry.read_bytes()[:kept])
    checked_load(pets)


def test_the_heap_does_not_hold_the_pixels(pets, make_photos):
    many = make_photos([f"{n % 2}/{n}.png" for n in range(300)], "many")
    image_format = ImageFormat(224, 224, 3)
    load(pets, image_format=image_format)
    tracemalloc.start()
    load(many, image_format=image_format)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 224 * 224 * 3 / 5
