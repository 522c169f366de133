"""The hub's real client against a hub on loopback, so that it lays out its cache as it does for users."""

import hashlib
import http.server
import threading

import pytest
from huggingface_hub import constants, file_download

from lowtide.bundle.hub import download
from lowtide.bundle.manifest import HubModel
from lowtide.errors import LowtideError

MODEL = HubModel(repo="some/model", revision=40 * "a")
WEIGHTS, DAMAGED = bytes(range(1, 101)), bytes(100)
XET_HASH = 64 * "b"


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(WEIGHTS)))
        self.send_header("ETag", hashlib.sha256(WEIGHTS).hexdigest())
        self.send_header("X-Repo-Commit", MODEL.revision)
        self.send_header("X-Xet-Hash", XET_HASH)
        self.send_header("X-Xet-Refresh-Route", "/unused")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.downloads.pop(0))


@pytest.fixture(params=[True, False], ids=["xet", "http"])
def xet(request):
    return request.param


@pytest.fixture
def downloads(xet, monkeypatch, tmp_path):
    """What the hub will send, download by download. Only Xet's own transfer is replaced."""

    def transfer(*, incomplete_path, **_):
        incomplete_path.write_bytes(hub.downloads.pop(0))

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.downloads, url = [], f"http://127.0.0.1:{hub.server_port}"
        monkeypatch.setattr(file_download, "xet_get", transfer)
        for name, value in {
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "ENDPOINT": url,
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_DISABLE_XET": not xet,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_OFFLINE": False,
        }.items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        yield hub.downloads
        hub.shutdown()


def test_intact_weights_are_downloaded_once(downloads, xet):
    downloads += [WEIGHTS, DAMAGED]
    for _ in range(2):
        assert (path := download(MODEL, "model.safetensors")).read_bytes() == WEIGHTS
    assert (path.resolve().name == XET_HASH) == xet
    assert downloads == [DAMAGED]


def test_a_damaged_download_is_fetched_again(downloads):
    downloads += [DAMAGED, WEIGHTS]
    assert download(MODEL, "model.safetensors").read_bytes() == WEIGHTS


def test_weights_that_stay_damaged_are_refused(downloads):
    downloads += [DAMAGED, DAMAGED]
    with pytest.raises(LowtideError, match="even when downloaded again"):
        download(MODEL, "model.safetensors")
