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
  if (std::string_view(words[1]).ends_with(".lock")) {
    const auto file = cubinet::Storage::file(words[1]);
    std::cout << cubinet::Lock::parse(file.read(0, file.size())).name << '\\n';
    return 0;
  }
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
    for name in "format-1-reader.tar.gz", "format-1-lock-reader.tar.gz":
        subprocess.run(["tar", "-xf", REPOSITORY / "tests/fixtures" / name], cwd=folder, check=True)
    includes = "".join(f'#include "{path}"\n' for path in folder.glob("runtime/*/*.cpp"))
    (folder / "main.cpp").write_text(includes + MAIN)
    command = "g++ -std=c++20 -Iruntime -Iruntime/include main.cpp -o read -lzstd -lsodium"
    subprocess.run(shlex.split(command), cwd=folder, check=True)
    return lambda path: subprocess.check_output([folder / "read", path], text=True).splitlines()


def test_it_opens_a_new_archive_of_plain_kernels(read, sample):
    assert read(sample.archive) == [f"{a['symbol']} {a['size']}" for a in sample.artifacts()]


def test_it_opens_a_signed_archive_of_plain_kernels(read, sample, project):
    project.run("keygen", "-o", "k")
    project.run("sign", sample.archive, "--key", "k.key", "-o", project.archive)
    assert read(project.archive) == [f"{a['symbol']} {a['size']}" for a in sample.artifacts()]


def test_it_asks_for_an_upgrade_rather_than_ignore_a_locks_keys(read, project):
    project.run("keygen", "-o", "k")
    project.run("lock", "m.json", "-o", "plain.lock")
    project.run("lock", "m.json", "-o", "trusting.lock", "--trust", "k.pub")
    assert read(project.root / "plain.lock") == ["set"]
    (message,) = read(project.root / "trusting.lock")
    assert "upgrade cubinet" in message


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


@pytest.mark.parametrize("cooperative", [0, 1])
def test_it_asks_for_an_upgrade_rather_than_risk_a_hang(read, project, cooperative):
    project.manifest(kernel([2], constants={"launch_cooperative_grid": str(cooperative)}))
    project.build()
    assert ("upgrade cubinet" in read(project.archive)[0]) == bool(cooperative)
