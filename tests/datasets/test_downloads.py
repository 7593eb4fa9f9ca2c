import gzip
import hashlib
import io
import os
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from banditsweep.datasets import cache
from banditsweep.datasets.public.classification import Magic, Shuttle
from banditsweep.datasets.public.downloads import Mirror, RawFile
from banditsweep.datasets.public.fetching import fetch
from banditsweep.errors import InputError
from tests.datasets.streams import load

DATA = b"".join(b"%d,%d,%s\n" % (n, n % 7, b"gh"[n % 2 : n % 2 + 1]) for n in range(30_000))
SHA256 = hashlib.sha256(DATA).hexdigest()
ZIPPED = io.BytesIO()
with zipfile.ZipFile(ZIPPED, "w") as archive:
    archive.writestr("inner/set.data", DATA)
BODIES = {
    "good": DATA,
    "good.gz": gzip.compress(DATA),
    "good.zip": ZIPPED.getvalue(),
    "cut": DATA[:100_000],
    "short.gz": gzip.compress(DATA)[:999],
    "page": b"<html>Down for maintenance</html>",
    "page.zip": b"<html>Down for maintenance</html>",
    "altered": DATA.replace(b"g", b"h", 1),
}
BAD = ["cut", "short.gz", "page", "page.zip", "altered", "absent", "dead"]


@pytest.fixture
def site(tmp_path, monkeypatch):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(name := self.path[1:])
            if name == "dead":
                return
            body = BODIES.get(name, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(DATA if name == "cut" else body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def raw(*names, sha256=SHA256, served=None):
        url = f"http://127.0.0.1:{server.server_port}"
        sources = (
            Mirror(f"{url}/{n}", "inner/set.data" if n.endswith(".zip") else None, served) for n in names
        )
        return RawFile("set/set.data", sha256, tuple(sources))

    monkeypatch.setenv("BANDITSWEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BANDITSWEEP_OFFLINE", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        raw.requests = requests
        yield raw
        server.shutdown()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]


@pytest.mark.parametrize("good", ["good", "good.gz", "good.zip"])
def test_bad_sources_give_way_to_a_good_one(site, tmp_path, good):
    file = site(*BAD, good)
    assert file.contents(file.locate()) == DATA
    assert files_in(tmp_path) == [file.locate()]
    assert site.requests == [*BAD, good]


@pytest.mark.parametrize("bad", BAD)
def test_failure_leaves_nothing_and_says_what_to_put_where(site, tmp_path, monkeypatch, bad):
    monkeypatch.setenv("BANDITSWEEP_DATA", str(tmp_path / "data"))
    with pytest.raises(InputError, match=f"/{bad}: ") as caught:
        site(bad).locate()
    assert f"save it as {tmp_path / 'data/set/set.data'}" in str(caught.value)
    assert not files_in(tmp_path)


def test_a_zip_with_only_its_own_checksum(site):
    with pytest.raises(InputError, match="SHA-256"):
        site("good.zip", sha256=None, served="0" * 64).locate()
    served = hashlib.sha256(BODIES["good.zip"]).hexdigest()
    assert site("good.zip", sha256=None, served=served).locate().read_bytes() == DATA


def test_a_terminal_gets_a_progress_bar(site, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    site("good").locate()
    assert "100%" in capsys.readouterr().err


def test_offline_opens_no_connection(site, monkeypatch):
    monkeypatch.setenv("BANDITSWEEP_OFFLINE", "1")
    with pytest.raises(InputError, match=r"OFFLINE forbids.*save it as .*set.data.gz"):
        site("good.gz").locate()
    assert not site.requests


def test_an_unwritable_data_folder_gives_way_to_the_cache(site, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BANDITSWEEP_DATA", str(tmp_path / "file" / "data"))
    assert site("good").locate().is_relative_to(tmp_path / "cache")


def test_runs_that_start_together_download_once(site, monkeypatch):
    monkeypatch.setattr(Magic, "raw", (site("good.gz"),))
    with ThreadPoolExecutor(3) as pool:
        assert [problem.length for problem in pool.map(load, ["magic"] * 3)] == [30_000] * 3
    (path,) = fetch("magic")
    assert site.requests == ["good.gz"]
    before = load("magic").fingerprint
    path.write_bytes(gzip.compress(DATA, 1))
    assert load("magic").fingerprint == before
    path.write_bytes(gzip.compress(DATA[:-8]))
    with pytest.raises(InputError, match="is not the published file"):
        load("magic")


def test_upstreams_unix_compress_is_read(real_data):
    packed = real_data / "shuttle/shuttle.trn.Z"
    if not packed.exists():
        pytest.skip("the data folder has shuttle.trn only")
    assert Shuttle.raw[0].contents(packed).count(b"\n") == 43_500


def test_fetch_refuses_bad_settings():
    with pytest.raises(InputError, match=r"edition.*'25m'"):
        fetch("movielens", edition="2m")
    with pytest.raises(InputError, match="no setting 'edition'"):
        fetch("digits", edition="1m")


def test_arrays_are_prepared_once_and_again_if_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("BANDITSWEEP_CACHE", str(tmp_path))
    calls = []

    def get(_=None):
        def prepare(scratch):
            calls.append(time.sleep(0.1))
            return cache.Prepared({"a": np.arange(1_000)}, {})

        return cache.cached(["recipe"], prepare).arrays["a"].sum()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(get, range(3))) == [499_500] * 3
    assert len(calls) == 1
    (array,) = tmp_path.rglob("a.bin")
    array.write_bytes(array.read_bytes()[:500])
    assert (get(), len(calls)) == (499_500, 2)
    for count, (name, place) in enumerate([("a.bin", 4_000), ("facts.json", 10), ("facts.json", 3)], 3):
        (file,) = tmp_path.rglob(name)
        data = bytearray(file.read_bytes())
        data[place] ^= 2
        file.write_bytes(data)
        assert (get(), len(calls)) == (499_500, count)


def test_a_file_that_changes_while_it_is_prepared_is_not_cached(tmp_path):
    (path := tmp_path / "raw").write_text("1")

    def prepare(scratch):
        path.write_text("2")
        return cache.Prepared({}, {"read": path.read_text()})

    with pytest.raises(InputError, match="changed while it was being read"):
        cache.cached([str(path)], prepare, [path])
    path.write_text("1")
    assert cache.cached([str(path)], lambda _: cache.Prepared({}, {"read": "1"}), [path]).facts == {
        "read": "1"
    }


def test_a_big_file_is_hashed_again_only_after_an_edit(tmp_path, monkeypatch):
    path = tmp_path / "big"
    path.write_bytes(b"a" * 2_000_000)
    time.sleep(0.05)
    first, stat = cache.file_hash(path), path.stat()
    with monkeypatch.context() as patch:
        patch.delattr(hashlib, "file_digest")
        assert cache.file_hash(path) == first
    path.write_bytes(b"b" * 2_000_000)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))  # as `cp -p` does
    assert cache.file_hash(path) == hashlib.sha256(b"b" * 2_000_000).hexdigest()
