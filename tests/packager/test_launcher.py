"""Compiles through a real sccache, with its storage in a Redis on loopback."""

import json
import re
import shutil
import socket
import subprocess
import tempfile

import pytest
from harness import Project, kernel, wait_until

SOURCE = """#include <cassert>
#include "../inc/k.h"
namespace { template <int K> __global__ void scale(int* p) { assert(*p); *p *= K + OFFSET; } }
"""


def has_sccache_for_nvcc():
    if not shutil.which("sccache") or not shutil.which("redis-server"):
        return False
    version = subprocess.check_output(["sccache", "--version"], text=True)
    return tuple(map(int, re.findall(r"\d+", version)[:2])) >= (0, 11)


@pytest.fixture
def redis(tmp_path):
    if not has_sccache_for_nvcc():
        pytest.skip("needs sccache 0.11 or later, and redis-server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = tmp_path / "redis.log"
    words = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--logfile", log]
    with subprocess.Popen(["redis-server", *words], cwd=tmp_path) as server:
        try:
            wait_until(lambda: log.exists() and "Ready to accept" in log.read_text())
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.terminate()


def checkout(home):
    project = Project(home)
    project.write("src/scale.cu", SOURCE)
    project.write("inc/k.h", "#define OFFSET 1")
    project.manifest(
        kernel(range(2, 8), source="src/scale.cu"),
        kernel([2], source="src/scale.cu", name="slow", flags=["-Xptxas=-O0", "-UNDEBUG"]),
    )
    return project


def build_through_sccache(project, redis, *words):
    """Builds with an sccache server of its own, which the build starts. Returns hits and misses."""
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        env = {
            "SCCACHE_REDIS_ENDPOINT": redis,
            "SCCACHE_SERVER_UDS": f"{short}/socket",
            "SCCACHE_CONF": str(project.write("sccache.toml", "")),
        }

        def sccache(*words):
            return subprocess.check_output(["sccache", *words], env=project.env | env)

        try:
            project.build("--launcher", "sccache", *words, env=env)
            stats = json.loads(sccache("--show-stats", "--stats-format=json"))["stats"]
        finally:
            sccache("--stop-server")
    return [sum(stats[name]["counts"].values()) for name in ("cache_hits", "cache_misses")]


@pytest.mark.parametrize(("profile", "compiles"), [("release", 2 + 7), ("debug", 7 + 7)])
def test_an_empty_checkout_gets_its_compiles_from_the_shared_store(
    tmp_path, redis, profile, compiles
):
    first, second = checkout(tmp_path / "first"), checkout(tmp_path / "another")
    words = ["--profile", profile]
    assert build_through_sccache(first, redis, *words, "-j1") == [0, compiles]
    assert build_through_sccache(second, redis, *words, "-j3") == [compiles, 0]
    assert second.archive.read_bytes() == first.archive.read_bytes() == first.clean(*words)
    assert second.misses(*words) == []


def test_an_edited_header_is_not_served_from_the_store(tmp_path, redis):
    first, second = checkout(tmp_path / "first"), checkout(tmp_path / "another")
    build_through_sccache(first, redis)
    second.write("inc/k.h", "#define OFFSET 100")
    assert build_through_sccache(second, redis)[0] == 0
    assert second.archive.read_bytes() == second.clean()


def test_any_launcher_gets_both_steps(project):
    launcher = project.script("launcher", f'basename "$1" >>{project.home}/log; exec "$@"')
    assert project.built("--launcher", launcher) == project.clean()
    assert (project.home / "log").read_text().split() == ["nvcc", "nvcc", "ptxas", "ptxas"]
    assert "cannot run nvcc" in project.refused("--launcher", project.script("bad", "exit 2"))
    assert "launcher 'none' was not found" in project.refused("--launcher", "none")
