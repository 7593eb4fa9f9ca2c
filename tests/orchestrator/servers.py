"""A Ray cluster and an S3 server, for sealed tests."""

import os
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile

import pytest
from pyarrow import fs

from tests.orchestrator.namespaces import require_namespace
from tests.orchestrator.sweeping import wait_until

HEAD = "10.77.0.1"
ADDRESS = f"{HEAD}:6379"
# `ray start` itself, less the API server, which probes cloud addresses, and less its search for a route out.
RAY_START = """
import os, sys
from ray._private import node, services
from ray.scripts import scripts
address = sys.argv.pop(1)
node.Node.start_api_server = node.Node.start_monitor = node.Node.start_log_monitor = lambda *_, **__: None
services.node_ip_address_from_perspective = lambda *_: address
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # nor may the processes that it starts search
sys.argv[1:1] = ["start", "--block", f"--node-ip-address={address}", "--object-store-memory=200000000"]
scripts.main()
"""


def shell(script):
    subprocess.run(["bash", "-ec", script], check=True)


def answers(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


class Cluster:
    """A head with no CPU in this namespace, and nodes in namespaces of their own, joined by a bridge."""

    def __init__(self, monkeypatch, logs, before_start=""):
        require_namespace()
        if subprocess.run(["ip", "link", "add", "name", "hub", "type", "bridge"]).returncode:
            pytest.skip("this kernel cannot make a network bridge")
        shell(f"ip address add {HEAD}/24 dev hub; ip link set hub address 02:00:00:00:00:01 up")
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(16))
        monkeypatch.setenv("RAY_AUTH_MODE", "token")
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Ray's own folder, with a short name, which goes with the namespace.
        monkeypatch.setenv("RAY_TMPDIR", folder := tempfile.gettempdir() + "/bsw-nodes")
        shell(f"mkdir -p {folder}; mount -t tmpfs none {folder}")
        self._logs, self._folder, self._nodes = logs, folder, 1
        log = logs / "head.log"
        start = [sys.executable, "-u", "-c", before_start + RAY_START, HEAD, "--head", "--num-cpus=0"]
        self.head = subprocess.Popen(start, stdout=log.open("w"), stderr=subprocess.STDOUT)
        self._await(self.head, log)

    def add_node(self, hidden, *options, **variables):
        """Start a node with one CPU that cannot see the folder `hidden`. Killing what is returned ends it."""
        self._nodes += 1
        number, log = self._nodes, self._logs / f"node{self._nodes}.log"
        address = f"10.77.0.{number}"
        start = [
            sys.executable,
            "-u",
            "-c",
            RAY_START,
            address,
            f"--address={ADDRESS}",
            "--num-cpus=1",
            *options,
        ]
        script = f"""
            mount -t tmpfs none {shlex.quote(str(hidden))}; mount -t tmpfs none {self._folder}
            echo ready; read go
            ip link set lo up; ip address add {address}/24 dev wire; ip link set wire up
            {shlex.quote(sys.executable)} -c 'import socket; socket.sethostname("node{number}")'
            {shlex.join(start)}; exit
        """
        namespaces = ["--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
        node = subprocess.Popen(
            ["unshare", *namespaces, "bash", "-ec", script],
            stdin=subprocess.PIPE,
            stdout=log.open("w"),
            stderr=subprocess.STDOUT,
            env={**os.environ, **variables},
        )
        self._await(node, log, "ready")
        shell(f"""
            ip link add name port{number} type veth peer name wire netns {node.pid}
            ip link set port{number} master hub up
        """)
        node.stdin.write(b"\n")
        node.stdin.close()
        self._await(node, log)
        return node

    @staticmethod
    def _await(process, log, words="Ray runtime started"):
        wait_until(lambda: words in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()


class Bucket:
    """MinIO on loopback, with the bucket `results`, and the environment that reaches it."""

    KEY, SECRET = "keyOfTheTests", "secretOfTheTests0123"

    def __init__(self, monkeypatch, folder):
        require_namespace()
        if not shutil.which("minio"):
            pytest.skip("minio is not installed (conda-forge's minio-server)")
        self._folder = folder
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", self.KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", self.SECRET)
        monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9000")
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        self.start()
        files = fs.S3FileSystem(endpoint_override="http://127.0.0.1:9000", allow_bucket_creation=True)
        files.create_dir("results")

    def start(self):
        settings = {"ROOT_USER": self.KEY, "ROOT_PASSWORD": self.SECRET, "UPDATE": "off", "BROWSER": "off"}
        self.server = subprocess.Popen(
            [
                "minio",
                "server",
                "--address",
                "127.0.0.1:9000",
                "--certs-dir",
                self._folder / "certs",
                self._folder / "s3",
            ],
            env={**os.environ, **{f"MINIO_{name}": value for name, value in settings.items()}},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_until(lambda: answers("127.0.0.1", 9000))

    def stop(self):
        self.server.kill()
        self.server.wait()
