"""Recordings that the packager would never write."""

import pytest
from forging import recording


def forge(path, file="name", jit="folder", variable="CACHE", stretches=1, claimed=2):
    entry = 0, "file", "name", [], "", [(file, [0] * stretches, False, False)]
    path.write_bytes(recording((jit, variable, [], []), [entry], [(0, 0, claimed, "")], b"x\n"))


def test_the_documented_format_is_the_one_that_is_read(server):
    forge(server.archive, stretches=2)
    server.cubinet("verify", server.archive)
    assert server.in_folder("cat name").stdout == "x\nx\n"


@pytest.mark.parametrize("file", ["../out", "a/../../out", "{home}/out", "", "a//b", ".", "out\0a"])
def test_no_path_leads_out_of_its_folder(server, file):
    forge(server.archive, file.format(home=server.home))
    for done in (
        server.run(["true"], status=1),
        server.cubinet("extract", server.archive, "-o", "a/b", status=1),
        server.cubinet("verify", server.archive, status=1),
    ):
        assert "has a file at" in done.stderr
    assert not list(server.home.rglob("out"))


@pytest.mark.parametrize(
    "keys, reason",
    [
        ({"variable": "../../out"}, "not the name of a variable"),
        ({"variable": "LD_LIBRARY_PATH"}, "does not point at a cache"),
        *[
            ({"variable": name}, "does not point at a cache")
            for name in ("HOME", "PYTHONUSERBASE", "PYTHONPYCACHEPREFIX", "GCONV_PATH", "BASH_ENV")
        ],
        ({"jit": "../../out"}, "upgrade cubinet"),
    ],
)
def test_no_part_names_a_folder_or_a_variable_of_its_choice(server, keys, reason):
    forge(server.archive, **keys)
    assert reason in server.run(["true"], status=1).stderr
    server.cubinet("extract", server.archive, "-o", "a/b/c")
    assert not list(server.home.rglob("out"))


def test_a_recording_past_a_limit_is_refused_before_anything_is_unpacked(server):
    forge(server.archive, stretches=100, claimed=64 << 20)
    assert "the limit for a recorded file is 2.0 GiB" in server.run(["true"], status=1).stderr
    assert not list(server.caches.rglob("name"))


@pytest.mark.parametrize("file", ["a/" * 64 + "b", "a" * 2049], ids=["deep", "long"])
def test_a_path_past_a_limit_is_refused(server, file):
    forge(server.archive, file)
    assert "past the limit of 2048 bytes or 64 levels" in server.run(["true"], status=1).stderr


def test_an_old_folder_part_for_a_jit_that_is_known_now_still_replays(server):
    forge(server.archive, variable="TORCH_EXTENSIONS_DIR")
    assert server.run(["sh", "-c", "cat $TORCH_EXTENSIONS_DIR/name"], "--strict").stdout == "x\n"
