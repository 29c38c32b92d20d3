"""The first release's reader, compiled from its own sources, against today's archives."""

import shlex
import subprocess
import sys

import pytest
from harness import REPOSITORY, kernel

MAIN = """
#include <iostream>
#include "format/archive.hpp"
#include "format/error.hpp"
int main(int, char** words) try {
  const cubinet::Archive archive(cubinet::Storage::file(words[1]));
  for (const auto& fault : archive.verify()) std::cout << fault << '\\n';
  for (const auto* entry : archive.entries())
    std::cout << entry->compiled.symbol << ' ' << archive.read(entry->blob).size() << '\\n';
} catch (const cubinet::Error& error) {
  std::cout << error.what() << '\\n';
}
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    sources = REPOSITORY / "tests/fixtures/format-1-reader.tar.gz"
    subprocess.run(["tar", "-xf", sources], cwd=folder, check=True)
    includes = "".join(f'#include "{path}"\n' for path in folder.glob("runtime/format/*.cpp"))
    (folder / "main.cpp").write_text(includes + MAIN)
    command = "g++ -std=c++20 -Iruntime -Iruntime/include main.cpp -o read -lzstd -lsodium"
    subprocess.run(shlex.split(command), cwd=folder, check=True)
    return lambda path: subprocess.check_output([folder / "read", path], text=True).splitlines()


def test_it_opens_a_new_archive_of_plain_kernels(read, sample):
    assert read(sample.archive) == [f"{a['symbol']} {a['size']}" for a in sample.artifacts()]


def test_it_asks_for_an_upgrade_when_given_a_recording(read, project):
    write = "import os; open(os.environ['CACHE'] + '/result', 'w').write('x')"
    project.run("record", "-o", "r.cubinet", "--folder", "CACHE", "--", sys.executable, "-c", write)
    (message,) = read(project.root / "r.cubinet")
    assert "upgrade cubinet" in message


def test_it_asks_for_an_upgrade_rather_than_split_a_module(read, project):
    project.manifest(kernel([2], module="shared"))
    project.build()
    (message,) = read(project.archive)
    assert "upgrade cubinet" in message
