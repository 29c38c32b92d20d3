"""What cubinet 0.1 recorded still replays."""

import shutil

from machine import REPOSITORY
from test_ninja import prepare, program

FIXTURES = REPOSITORY / "tests/fixtures"


def test_a_folder(server):
    fixture = FIXTURES / "recording-1.cubinet"
    server.cubinet("verify", fixture)
    assert (
        server.in_folder('./tool; test "$(cat paths)" = $CACHE', archive=fixture).stdout == "ran\n"
    )


def test_a_flashinfer_module_is_used_until_its_source_changes(server):
    shutil.copy(FIXTURES / "recording-1-flashinfer.cubinet", prepare(server).archive)
    assert server.run(program("flashinfer"), "--strict").stdout == "42\n"
    assert server.misses(program("flashinfer", "-DMORE=1"))[0] == "43\n"
    source = server.home / "kernels/answer.cu"
    source.write_text(source.read_text().replace("VALUE + MORE", "VALUE + 2"))
    assert server.misses(program("flashinfer"))[0] == "44\n"
