"""Compiles through a real sccache, with its storage on loopback: Redis, or S3 from SeaweedFS."""

import contextlib
import re
import shutil
import socket
import subprocess
import threading
import time

import pytest
import storage_servers
from harness import SCALE, Project, kernel
from storage_servers import HOST, Sccache

SOURCE = """#include <cassert>
#include "../inc/k.h"
namespace { template <int K> __global__ void scale(int* p) { assert(*p); *p *= K + OFFSET; } }
"""


def serve(kind, program, folder):
    if not shutil.which("sccache") or not shutil.which(program):
        pytest.skip(f"needs sccache and {program}")
    version = subprocess.check_output(["sccache", "--version"], text=True)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (0, 11):
        pytest.skip("needs sccache 0.11 or later")
    return kind(folder)


@pytest.fixture
def redis(tmp_path):
    with serve(storage_servers.redis, "redis-server", tmp_path) as storage:
        yield storage


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with serve(storage_servers.s3, "weed", tmp_path_factory.mktemp("s3")) as storage:
        yield storage


class Link:
    """A relay to the storage, which can be made slow or be cut."""

    def __init__(self, storage):
        self.write_delay = 0  # for Redis, which answers a write with OK
        self.listener = socket.create_server((HOST, 0))
        self.sockets = [self.listener]
        old, new = f":{storage.port}", f":{self.listener.getsockname()[1]}"
        self.variables = {name: text.replace(old, new) for name, text in storage.variables.items()}
        threading.Thread(target=self.accept, args=[storage.port], daemon=True).start()

    def accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                ends = self.listener.accept()[0], socket.create_connection((HOST, port))
                self.sockets += ends
                for arguments in ends, ends[::-1]:
                    threading.Thread(target=self.relay, args=arguments, daemon=True).start()

    def relay(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                time.sleep(self.write_delay if data.startswith(b"+OK") else 0)
                sink.sendall(data)

    def close(self):
        for each in self.sockets:
            with contextlib.suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)


def checkout(home):
    project = Project(home)
    project.write("src/scale.cu", SOURCE)
    project.write("inc/k.h", "#define OFFSET 1")
    project.manifest(
        kernel(range(2, 8), source="src/scale.cu"),
        kernel([2], source="src/scale.cu", name="slow", flags=["-Xptxas=-O0", "-UNDEBUG"]),
    )
    return project


def build(project, sccache, *words):
    """Returns cubinet's warnings."""
    words = "build", "m.json", "-o", project.archive, "--launcher", "sccache", *words
    return re.findall("cubinet: warning: (.*)", project.run(*words, env=sccache.variables).stderr)


def build_through_sccache(project, storage, *words):
    """Builds with an sccache server of its own, which the build starts. Returns hits and misses."""
    with Sccache(project.env | storage.variables) as sccache:
        assert build(project, sccache, *words) == []
        return sccache.hits_and_misses()


@pytest.mark.parametrize(
    ("kind", "profile", "compiles"), [("s3", "release", 2 + 7), ("redis", "debug", 7 + 7)]
)
def test_an_empty_checkout_gets_its_compiles_from_the_shared_store(
    tmp_path, request, kind, profile, compiles
):
    storage = request.getfixturevalue(kind)
    first, second = checkout(tmp_path / "first"), checkout(tmp_path / "another")
    words = ["--profile", profile]
    assert build_through_sccache(first, storage, *words, "-j1") == [0, compiles]
    assert build_through_sccache(second, storage, *words, "-j3") == [compiles, 0]
    assert second.archive.read_bytes() == first.archive.read_bytes() == first.clean(*words)
    assert len(second.misses(*words)) == 7


def test_an_edited_header_is_not_served_from_the_store(tmp_path, redis):
    first, second = checkout(tmp_path / "first"), checkout(tmp_path / "another")
    build_through_sccache(first, redis)
    second.write("inc/k.h", "#define OFFSET 100")
    assert build_through_sccache(second, redis)[0] == 0
    assert second.archive.read_bytes() == second.clean()


def test_warnings_and_errors_come_through_on_misses_and_hits(tmp_path, redis):
    for name in "miss", "hit":
        project = checkout(tmp_path / name)
        project.write("inc/k.h", "#warning from gcc\n#define OFFSET [] { int idle; return 1; }()")
        with Sccache(project.env | redis.variables) as sccache:
            words = "build", "m.json", "-o", project.archive, "--launcher", "sccache"
            log = project.run(*words, env=sccache.variables).stderr
            assert "#warning from gcc" in log and '"idle" was declared but never referenced' in log
            assert (sccache.hits_and_misses()[1] == 0) == (name == "hit")

    with Sccache(project.env | redis.variables) as sccache:
        project.write("inc/k.h", "#define OFFSET unknown")
        log = project.run(*words, env=sccache.variables, status=1).stderr
    assert "it does not compile" in log and 'identifier "unknown" is undefined' in log


@pytest.mark.parametrize(
    ("kind", "fault", "warning"),
    [
        ("s3", "down from the start", "is down"),
        ("s3", "down later", "down or read-only"),
        ("redis", "slow", "is slow"),
    ],
)
def test_a_build_outlives_its_storage(project, request, kind, fault, warning):
    project.manifest(kernel(range(20, 23)))
    link = Link(request.getfixturevalue(kind))
    with contextlib.closing(link), Sccache(project.env | link.variables) as sccache:
        if fault != "down from the start":
            sccache.run("--start-server").check_returncode()
        if fault == "slow":
            link.write_delay = 6.2
        else:
            link.close()
        (message,) = build(project, sccache, "-j2")
    assert warning in message
    assert project.archive.read_bytes() == project.clean()


def test_a_build_outlives_storage_that_hangs_in_a_write(project, redis):
    with Sccache(project.env | redis.variables) as sccache:
        sccache.run("--start-server").check_returncode()
        with socket.create_connection((HOST, redis.port)) as client:
            client.sendall(b"CLIENT PAUSE 900000 WRITE\r\n")
            assert client.recv(16) == b"+OK\r\n"
        (message,) = build(project, sccache)
        redis.server.kill()
    assert "does not answer" in message
    assert project.archive.read_bytes() == project.clean()


def test_any_launcher_gets_both_steps(project):
    launcher = project.script("launcher", f'basename "$1" >>{project.home}/log; exec "$@"')
    assert project.built("--launcher", launcher) == project.clean()
    assert (project.home / "log").read_text().split() == ["nvcc", "nvcc", "ptxas", "ptxas"]
    assert "cannot run nvcc" in project.refused("--launcher", project.script("bad", "exit 2"))
    assert "launcher 'none' was not found" in project.refused("--launcher", "none")


def test_what_a_launcher_gave_serves_no_build_without_it(project):
    # As if its storage held another compile's result under this one's key.
    swap = f"case $1 in *ptxas) cp {project.root}/other.ptx kernel.ptx;; esac"
    launcher = project.script("launcher", f'{swap}; exec "$@"')
    project.manifest(kernel([2]))
    project.write("scale.cu", SCALE.replace("*=", "+="))
    project.build("--targets=compute_90")
    project.write("other.ptx", project.extracted()[0]["code"])
    project.write("scale.cu", SCALE)
    wrong = project.built("--launcher", launcher)
    assert project.misses("--launcher", launcher) == []
    assert project.built() == project.clean() != wrong
    assert project.built("--launcher", launcher) == project.clean()
