"""Against a local server that answers as OpenML's API does."""

import gzip
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from banditsweep.datasets.public import downloads, openml
from banditsweep.datasets.public.fetching import fetch
from banditsweep.errors import InputError
from banditsweep.sweeps.plan.planning import plan_sweep
from tests.datasets.streams import load
from tests.datasets.test_downloads import files_in

KINDS = {"row": "numeric", "leak": "{u,v}", "zone": "{1,2}", "size": "numeric", "kind": "{a,b}"}
KINDS |= {"new": "{FALSE,TRUE}", "old": "{FALSE,TRUE}"}
ARFF = (
    "@relation made-up\n"
    + "".join(f"@attribute {name} {kind}\n" for name, kind in KINDS.items())
    + "@data\n1,u,2,0.5,b,TRUE,TRUE\n2,v,1,1.5,a,FALSE,TRUE\n3,u,1,2.5,b,TRUE,FALSE\n"
).encode()
TARGETS = {1: ["kind"], 2: ["size"], 3: [], 4: ["new", "old"]}
DATA = "/data/v1/download/7/made-up.arff"


@pytest.fixture
def site(tmp_path, monkeypatch):
    state, release = SimpleNamespace(requests=[], faults={}), threading.Event()

    def body_at(path):
        if path == DATA:
            return ARFF
        if (targets := TARGETS.get(int(path.rpartition("/")[2]))) is None:
            return None
        if "features" not in path:
            about = {"name": "made-up", "url": url + DATA, "md5_checksum": hashlib.md5(ARFF).hexdigest()}
            return json.dumps({"data_set_description": about | {"status": "deactivated"}}).encode()
        columns = [
            {"name": name, "data_type": "numeric" if kind == "numeric" else "nominal"}
            | {"is_target": json.dumps(name in targets), "is_ignore": json.dumps(name == "leak")}
            | {"is_row_identifier": json.dumps(name == "row")}
            for name, kind in KINDS.items()
        ]
        return json.dumps({"data_features": {"feature": columns}}).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            body, fault = body_at(self.path), state.faults.pop(self.path, None)
            if fault == "silent":
                release.wait(5)
                return
            self.send_response(200 if body else 412)
            body = body or b'{"error":{"code":"111","message":"Unknown dataset"}}'
            wrong = {"altered": body.replace(b"0.5", b"0.6"), "page": b"<html>Back soon</html>"}
            body = gzip.compress(wrong.get(fault, body))
            self.send_header("Content-Encoding", "gzip")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:40] if fault == "cut" else body)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("BANDITSWEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BANDITSWEEP_OFFLINE", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(openml, "API", f"{url}/api/v1/json")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        release.set()
        server.shutdown()


def test_the_target_types_and_ignored_columns_are_openmls(site):
    problem = load("openml", id=1, scaling="none", drop=["new", "old"])
    assert problem.features.tolist() == [[0, 1, 0.5], [1, 0, 1.5], [1, 0, 2.5]]
    assert (problem.arm_names, problem.labels.tolist()) == (["a", "b"], [1, 0, 1])
    assert site.requests == ["/api/v1/json/data/1", "/api/v1/json/data/features/1", DATA]
    assert "deactivated" in problem.notes[0] and "'row', 'leak'" in problem.notes[1]
    assert load("openml", id=1, correct_arm="leak").arm_names == ["u", "v"]
    assert load("openml", id=4).rewards.tolist() == [[1, 1], [0, 1], [1, 0]]
    sweep = {"rounds": "all", "datasets": {"openml": {"id": [1, 4]}}, "algorithms": {"random": {}}}
    assert [each["dataset_settings"]["id"] for each in plan_sweep(sweep).manifest()["variants"]] == [1, 4]


def test_what_was_fetched_serves_offline_and_is_checked(site, tmp_path, monkeypatch):
    monkeypatch.setenv("BANDITSWEEP_DATA", str(tmp_path / "data"))
    *_, path = fetch("openml", id=1)
    assert path == tmp_path / "data/openml/1/data.arff"
    monkeypatch.setenv("BANDITSWEEP_OFFLINE", "1")
    monkeypatch.setenv("BANDITSWEEP_CACHE", str(tmp_path / "other"))
    assert load("openml", id=1).fingerprint == (
        load("table", path=path, correct_arm="kind", drop=["row", "leak"]).fingerprint
    )
    with pytest.raises(InputError, match=r"OFFLINE forbids.*openml/4/description.json"):
        load("openml", id=4)
    assert len(site.requests) == 3
    path.write_bytes(ARFF.replace(b"0.5", b"0.6"))
    load("table", path=path, correct_arm="kind", drop=["row", "leak"])
    with pytest.raises(InputError, match="not the published file: its MD5"):
        load("openml", id=1)


@pytest.mark.parametrize(
    ("path", "fault", "cause", "kept"),
    [
        (DATA, "cut", "Connection broken", 2),
        (DATA, "altered", "its MD5 is", 2),
        (DATA, "silent", "timed out", 2),
        ("/api/v1/json/data/1", "cut", "Connection broken", 0),
        ("/api/v1/json/data/features/1", "page", "not OpenML's", 1),
    ],
)
def test_a_failure_keeps_nothing_of_its_file(site, tmp_path, monkeypatch, path, fault, cause, kept):
    site.faults[path] = fault
    with monkeypatch.context() as patch, pytest.raises(InputError, match=cause):
        patch.setattr(downloads, "TIMEOUT_SECONDS", 1 if fault == "silent" else 30)
        load("openml", id=1)
    assert sorted(file.name for file in files_in(tmp_path)) == ["description.json", "features.json"][:kept]
    assert load("openml", id=1).length == 3


@pytest.mark.parametrize(
    ("number", "message"),
    [(9, "no usable data set.*Unknown dataset"), (2, "regression"), (3, "no default target")],
)
def test_an_unfit_id_is_refused_before_the_data_is_fetched(site, number, message):
    with pytest.raises(InputError, match=message):
        load("openml", id=number)
    assert DATA not in site.requests
