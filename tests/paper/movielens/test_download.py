import hashlib
import http.server
import io
import threading
import zipfile

import pytest

from hybrid_jax.paper.movielens import download
from hybrid_jax.paper.movielens.download import DataUnavailableError, fetch_movielens
from hybrid_jax.paper.movielens.factors import movielens_factors


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests += 1
        if server.fault == "silent":
            server.finished.wait()
            return
        if server.fault == "missing":
            self.send_error(404)
            return
        body = server.archive
        self.send_response(200)
        if server.fault != "cut off, length unknown":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if server.fault.startswith("cut off"):
            body = body[: len(body) // 2]
        self.wfile.write(body[::-1] if server.fault == "corrupt" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, u_data):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.write(u_data, "ml-100k/u.data")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.archive, server.fault, server.requests = archive.getvalue(), "", 0
        server.finished = threading.Event()
        monkeypatch.setattr(download, "MD5", hashlib.md5(server.archive).hexdigest())
        monkeypatch.setenv("HYBRID_JAX_MOVIELENS_URL", f"http://127.0.0.1:{server.server_port}/z")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


def test_downloads_once_and_states_the_licence(server, cache, capsys):
    assert fetch_movielens() == fetch_movielens() == cache / "ml-100k.zip"
    assert server.requests == 1
    assert (cache / "ml-100k.zip").read_bytes() == server.archive
    printed = capsys.readouterr()
    assert "Redistribution and commercial use need their permission" in printed.err
    assert not printed.out


@pytest.mark.slow
def test_the_default_is_the_download(server, u_data):
    assert (movielens_factors().contexts == movielens_factors(u_data).contexts).all()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("cut off", "was cut off"),
        ("cut off, length unknown", "checksum"),
        ("corrupt", "checksum"),
        ("missing", "404"),
    ],
)
def test_a_bad_download_leaves_nothing_and_can_be_repeated(server, cache, fault, cause):
    server.fault = fault
    with pytest.raises(DataUnavailableError, match=f"{cause}.*--ratings PATH"):
        fetch_movielens()
    assert not list(cache.iterdir())
    server.fault = ""
    assert fetch_movielens().read_bytes() == server.archive


def test_a_damaged_cache_is_replaced(server):
    fetch_movielens().write_bytes(b"damaged")
    assert fetch_movielens().read_bytes() == server.archive


def test_a_silent_server_is_given_up(server, monkeypatch):
    server.fault = "silent"
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(DataUnavailableError, match="timed out"):
        fetch_movielens()


def test_no_network_says_how_to_supply_the_file():
    with pytest.raises(OSError, match=r"refused.*--ratings PATH") as raised:
        movielens_factors()
    assert raised.type is DataUnavailableError


def test_a_cache_that_cannot_be_written_is_named(server, cache):
    cache.parent.write_text("a file, not a folder")
    with pytest.raises(DataUnavailableError, match="directory") as raised:
        fetch_movielens()
    assert str(cache) in str(raised.value)
