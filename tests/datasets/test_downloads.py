"""Downloads from a loopback server that cuts, stalls and refuses."""

import hashlib
import http.server
import threading
import time
from functools import partial

import huggingface_hub
import pytest

from bareflow import BareflowError, retrying
from bareflow.datasets.sources import downloads
from bareflow.models import pretrained

CONTENT = bytes(range(256)) * 1000
SHA = hashlib.sha256(CONTENT).hexdigest()


class Moody(http.server.BaseHTTPRequestHandler):
    """Each request takes the server's next mood. With none left, it is served."""

    def do_GET(self):
        self.server.asked.append(self.path)
        mood = 404 if "gone" in self.path else next(self.server.moods, "well")
        self.send_response(mood if isinstance(mood, int) else 200)
        self.send_header("Content-Length", 0 if isinstance(mood, int) else len(CONTENT))
        self.send_header("ETag", SHA)
        self.send_header("X-Repo-Commit", "1" * 40)
        if mood == 429:
            self.send_header("Retry-After", 0)
        self.end_headers()
        if self.command == "GET" and not isinstance(mood, int):
            self.wfile.write(CONTENT if mood == "well" else CONTENT[:1000])
            time.sleep(1 if mood == "stall" else 0)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch, cache):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Moody)
    server.asked, server.moods = [], iter(())
    server.address = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "STALL_SECONDS", 0.3)
    monkeypatch.setattr(downloads, "DOWNLOADS", {})
    yield server
    server.shutdown()
    server.server_close()


def fetch(server, folder="here", mirrors=()):
    others = tuple(f"{server.address}/{name}/" for name in mirrors)
    downloads.DOWNLOADS["a"] = downloads.Download(f"{server.address}/{folder}/", {"f": SHA}, others)
    return downloads.fetch("a")[0].read_bytes()


def test_a_data_set_survives_a_cut_a_stall_and_two_refusals(server):
    server.moods = iter(["cut", "stall", 429, 503])
    assert fetch(server) == CONTENT and len(server.asked) == 5


def test_a_second_address_is_tried_and_a_missing_file_is_not_waited_for(server):
    with pytest.raises(BareflowError, match="HTTP 404"):
        fetch(server, "gone")
    server.moods = iter([503])
    assert fetch(server, "gone", ["other"]) == CONTENT
    assert server.asked == ["/gone/f", *["/gone/f", "/other/f"] * 2]


def test_it_waits_as_long_as_it_is_asked_to_and_then_gives_up(server, monkeypatch):
    waits, server.moods = [], iter([503, 429, 503, 503, 503])
    monkeypatch.setattr(retrying, "FIRST_WAIT", 1.0)
    monkeypatch.setattr("tenacity.nap.time", type("Clock", (), {"sleep": waits.append}))
    with pytest.raises(BareflowError, match="HTTP 503"):
        fetch(server)
    assert waits == [1, 0, 4, 8]


@pytest.fixture
def hub(server, tmp_path, monkeypatch):
    ours = partial(huggingface_hub.hf_hub_download, endpoint=server.address, token=False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", ours)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    return huggingface_hub.constants


@pytest.mark.parametrize("timeout", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_a_timeout_that_means_never_does_not_stop_a_download(hub, monkeypatch, timeout):
    monkeypatch.setattr(hub, "HF_HUB_ETAG_TIMEOUT", 10)
    monkeypatch.setattr(hub, timeout, 10**12)
    assert pretrained._download("a/b", "1" * 40, "f", "").read_bytes() == CONTENT


def test_weights_survive_the_same(server, hub, monkeypatch):
    monkeypatch.setattr(hub, "HF_HUB_DOWNLOAD_TIMEOUT", 0.3)
    server.moods = iter([403, 429, 503, "well", "cut", "stall"])
    with pytest.raises(BareflowError, match="Could not download"):
        pretrained._download("a/b", "1" * 40, "f", "")
    assert pretrained._download("a/b", "1" * 40, "f", "").read_bytes() == CONTENT
    assert len(server.asked) > 6
