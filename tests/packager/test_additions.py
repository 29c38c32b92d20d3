"""-I, --external-include-dir, -D and pre_include."""

import shlex

import pytest
from harness import SCALE, kernel


@pytest.fixture
def project(project):
    project.write("scale.cu", "#include <factor.h>\n" + SCALE)
    project.write("my lib/factor.h", "#define FACTOR (3 * EXTRA)\n")
    project.manifest(kernel([2], constants={"factor": "FACTOR"}), defines={"EXTRA": 1})
    return project


def lock(project, *words):
    return project.run("lock", "m.json", "-o", "/dev/stdout", *words).stdout


def test_options_add_to_the_manifest_and_reach_the_lock(project):
    options = "-I", "my lib", "-DEXTRA=sizeof(char[2][5])"
    project.build(*options, "--lock", "built.lock")
    assert project.constants("factor") == [30]
    assert project.misses(*options) == []
    assert lock(project, *options) == (project.root / "built.lock").read_text()
    assert lock(project, *options) != lock(project, *options[:2])


def test_an_external_folder_counts_for_the_cache_and_not_for_the_lock(project):
    options = "--external-include-dir", "my lib"
    project.build(*options)
    before = lock(project, *options), lock(project, "-I", "my lib")
    project.write("my lib/factor.h", "#define FACTOR 4\n")
    project.build(*options)
    assert project.constants("factor") == [4]
    assert lock(project, *options) == before[0] and lock(project, "-I", "my lib") != before[1]


def test_a_failure_is_reproduced_with_the_same_options(project):
    message = project.refused("-Imy lib", "-D", "EXTRA=a b")
    words = shlex.split(message.split("To reproduce: cubinet ")[1].splitlines()[0])
    assert "--define=EXTRA=a b" in words
    assert '"a" is undefined' in project.run(*words, status=1).stderr


@pytest.mark.parametrize(
    ("option", "message"),
    [("-Igone", "not a folder"), ("-D1=2", "not a macro"), ("-DA=1\n#error", "on one line")],
)
def test_wrong_options(project, option, message):
    assert message in project.refused(option, status=2)


def test_pre_include_takes_files_and_headers_in_order(project):
    project.write("scale.cu", "constexpr int kValue = FACTOR + sizeof(__half);\n" + SCALE)
    project.write("setup/first.h", '#include "beside.h"\n')
    project.write("setup/beside.h", "#define EXTRA 2\n")
    entry = kernel([2], constants={"value": "kValue"}, pre_include=["factor.h", "cuda_fp16.h"])
    project.manifest(entry, pre_include=["setup/first.h"], include_dirs=["my lib"])
    project.build()
    assert project.constants("value") == [8]
    for name, text, value in [
        ("setup/beside.h", "EXTRA 5", 17),
        ("my lib/factor.h", "FACTOR 1", 3),
    ]:
        before = project.lock()
        project.write(name, f"#define {text}\n")
        project.build()
        assert project.constants("value") == [value] and project.lock() != before
    project.manifest(entry, pre_include=["gone.h"], include_dirs=["my lib"])
    assert "gone.h" in project.refused()
