"""Real storage on loopback: Redis, SeaweedFS for S3, and a container registry."""

import hashlib
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
_USER, _PASSWORD, BUCKET = "builder", "loopback-only", "compiles"
READER = "reader"  # a user of S3 with the same password, who may not write


@dataclass(frozen=True)
class Storage:
    server: "subprocess.Popen[bytes]"
    port: int
    variables: dict[str, str]  # that point a client at it


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def _serving(
    words: list[str], folder: Path, is_ready: Callable[[], bool]
) -> Iterator["subprocess.Popen[bytes]"]:
    log = folder / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(words, cwd=folder, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while not is_ready():
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{words[0]} did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.25)
        yield server
    finally:
        server.kill()
        server.wait()


@contextmanager
def redis(folder: Path) -> Iterator[Storage]:
    (port,) = free_ports(1)
    words = ["redis-server", "--bind", HOST, "--port", str(port), "--save", ""]
    log = folder / "server.log"
    with _serving(words, folder, lambda: "Ready to accept" in log.read_text()) as server:
        yield Storage(server, port, {"SCCACHE_REDIS_ENDPOINT": f"redis://{HOST}:{port}"})


@contextmanager
def s3(folder: Path) -> Iterator[Storage]:
    users = {_USER: ["Admin", "Read", "Write", "List"], READER: ["Read", "List"]}
    identities = [
        {"name": name, "credentials": [{"accessKey": name, "secretKey": _PASSWORD}], "actions": may}
        for name, may in users.items()
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    roles = "s3", "master", "volume", "filer"
    options = [f"-{role}.port{kind}" for role in roles for kind in ("", ".grpc")]
    ports = free_ports(len(options))
    words = ["weed", "server", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}", "-s3"]
    words += [f"{option}={port}" for option, port in zip(options, ports, strict=True)]
    words += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"]
    words += ["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
    words += ["-master.volumeSizeLimitMB=256", "-volume.max=20", "-volume.minFreeSpace=100MiB"]
    # A single master need not wait long to be elected.
    words += ["-master.electionTimeout=500ms"]
    endpoint = f"http://{HOST}:{ports[0]}"

    def succeeds(*request: str) -> bool:
        words = ["curl", "--fail", "--noproxy", "*", "--max-time", "30", *request]
        return subprocess.run(words, capture_output=True).returncode == 0

    def can_store() -> bool:
        """A new master grants one write, and then refuses the rest of its first 15 seconds."""
        signing = "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{_USER}:{_PASSWORD}"
        no_body = "--header", f"x-amz-content-sha256: {hashlib.sha256().hexdigest()}"
        write = f"http://{HOST}:{ports[2]}/dir/assign?collection={BUCKET}"
        bucket = *signing, *no_body, "--request", "PUT", f"{endpoint}/{BUCKET}"
        return succeeds(write) and succeeds(write) and succeeds(*bucket)

    variables = {
        "SCCACHE_BUCKET": BUCKET,
        "SCCACHE_ENDPOINT": endpoint,
        "SCCACHE_REGION": "us-east-1",
        "SCCACHE_S3_USE_SSL": "false",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": _USER,
        "AWS_SECRET_ACCESS_KEY": _PASSWORD,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    try:
        with _serving(words, folder, can_store) as server:
            yield Storage(server, ports[0], variables)
    finally:
        for role, port in zip(roles, ports[1::2], strict=True):
            Path(f"/tmp/seaweedfs-{role}-grpc-{port}.sock").unlink(missing_ok=True)


@contextmanager
def registry(folder: Path, auth: dict[str, Any] | None = None) -> Iterator[Storage]:
    (port,) = free_ports(1)
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder)}},
        "http": {"addr": f"{HOST}:{port}"},
    }
    (folder / "config.yml").write_text(json.dumps(settings | ({"auth": auth} if auth else {})))
    words, log = ["docker-registry", "serve", "config.yml"], folder / "server.log"
    with _serving(words, folder, lambda: "listening on" in log.read_text()) as server:
        yield Storage(server, port, {})


class Sccache:
    """The settings of one machine's sccache server, which its first compile starts."""

    def __init__(self, variables: dict[str, str]) -> None:
        # A socket's path must be short.
        self._folder = tempfile.TemporaryDirectory(dir="/tmp")
        (settings := Path(self._folder.name, "settings.toml")).touch()
        self.socket = settings.with_name("socket")
        own = {"SCCACHE_SERVER_UDS": str(self.socket), "SCCACHE_CONF": str(settings)}
        self.variables = variables | own

    def run(self, *words: str) -> "subprocess.CompletedProcess[bytes]":
        return subprocess.run(["sccache", *words], env=self.variables, capture_output=True)

    def stats(self) -> dict[str, Any]:
        return dict(json.loads(self.run("--show-stats", "--stats-format=json").stdout)["stats"])

    def hits_and_misses(self) -> list[int]:
        stats = self.stats()
        return [sum(stats[name]["counts"].values()) for name in ("cache_hits", "cache_misses")]

    def __enter__(self) -> "Sccache":
        return self

    def __exit__(self, *_: object) -> None:
        self.run("--stop-server")
        self._folder.cleanup()
