"""The cache hits whenever it may, and never when it must not."""

import os
import shutil
from pathlib import Path

import pytest
from harness import NVCC, SCALE, Project, kernel


def missed(project, *words):
    return {(miss["kernel"], miss["target"]) for miss in project.misses(*words)}


def reasons(project, *words):
    return " | ".join(project.misses(*words)[0]["reasons"])


def use_value(project, includes, **keys):
    """A kernel whose constant `v` shows the macro V."""
    project.write("scale.cu", includes + "\n" + SCALE)
    project.manifest(kernel([2], constants={"v": "V"}, **keys))


def value(project, *words):
    project.build(*words)
    return project.constants("v")[0]


def test_only_what_read_a_header_is_rebuilt(project):
    project.write("scale.cu", '#include "outer.h"\n' + SCALE)
    project.write("other.cu", SCALE)
    project.write("inc/outer.h", '#include "deep/inner.h"')
    inner = '#if __CUDA_ARCH__ >= 1000\n#include "new.h"\n#else\n#define V {}\n#endif\n'
    project.write("inc/deep/inner.h", inner.format(1))
    project.write("inc/deep/new.h", "#define V 2")
    project.manifest(
        kernel([2], constants={"v": "V"}),
        kernel([2], name="other", source="other.cu", targets=["sm_90"]),
        targets=["sm_90", "sm_100"],
        include_dirs=["inc"],
    )
    project.build()
    assert missed(project) == set()

    project.write("inc/deep/new.h", "#define V 3")
    assert missed(project) == {("scale", "sm_100")}
    assert reasons(project) == "inc/deep/new.h changed"
    assert project.build()["compiled"] == 1

    project.write("inc/deep/inner.h", inner.format(4))
    assert missed(project) == {("scale", "sm_100"), ("scale", "sm_90")}
    project.build()
    assert [a["constants"].get("v") for a in project.artifacts()] == [None, 3, 4]


def test_content_counts_and_times_do_not(project):
    use_value(project, '#include "v.h"')
    header = project.write("v.h", "#define V 1")
    assert value(project) == 1
    before = header.stat()
    project.write("v.h", "#define V 2")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert value(project) == 2
    project.write("v.h", "#define V 1")
    assert project.build()["compiled"] == 0
    assert project.constants("v") == [1]


def test_a_header_that_appears_or_hides_another(project):
    source = '#include "v.h"\n#if __has_include("more.h")\n#undef V\n#define V 3\n#endif'
    use_value(project, source, include_dirs=["first", "second"])
    (project.root / "first").mkdir()
    project.write("second/v.h", "#define V 1")
    assert value(project) == 1
    project.write("first/v.h", "#define V 2")
    assert value(project) == 2
    project.write("second/more.h", "")
    assert value(project) == 3


def test_a_link_that_is_pointed_elsewhere(project):
    use_value(project, "#include <v.h>", include_dirs=["current"])
    for number in (1, 2):
        project.write(f"v{number}/v.h", f"#define V {number}")
        (project.root / "current").unlink(missing_ok=True)
        (project.root / "current").symlink_to(f"v{number}")
        assert value(project) == number


def test_system_headers_count_too(project):
    header = project.write("system/v.h", "#define V 1")
    gcc = project.script("cc", f'exec gcc -isystem {header.parent} "$@"')
    use_value(project, "#include <v.h>\n#if __has_include(<w.h>)\n#undef V\n#define V 3\n#endif")
    assert value(project, "--host-compiler", gcc) == 1
    project.write("system/v.h", "#define V 2")
    assert value(project, "--host-compiler", gcc) == 2
    project.write("system/w.h", "")
    assert value(project, "--host-compiler", gcc) == 3


def test_external_headers_count_for_the_cache_but_not_for_the_lock(project):
    source = "#include <v.h>\n#if __has_include(<w.h>)\n#undef V\n#define V 4\n#endif"
    use_value(project, source, external_include_dirs=["first", "second"])
    lock = project.root / "kernels.lock"
    project.run("lock", "m.json", "-o", lock)
    without_them = lock.read_bytes()
    assert "v.h" in project.refused()
    project.write("second/inner.h", "")
    for number, name, text in (
        (1, "second/v.h", '#include "inner.h"\n#define V 1'),
        (2, "second/v.h", "#define V 2"),
        (3, "first/v.h", "#define V 3"),
        (4, "second/w.h", ""),
    ):
        project.write(name, text)
        assert value(project, "--lock", lock) == number
        assert lock.read_bytes() == without_them
    assert project.build()["compiled"] == 0


def test_a_computed_include_must_be_listed(project):
    project.write("v.h", "#define V 1")
    use_value(project, "#include HEADER", defines={"HEADER": '"v.h"'})
    message = project.refused()
    assert "v.h" in message and "`depends`" in message
    use_value(project, "#include HEADER", defines={"HEADER": '"v.h"'}, depends=["v.h"])
    assert value(project) == 1
    project.write("v.h", "#define V 2")
    assert value(project) == 2


def test_each_input_is_in_the_key_and_plan_names_it(project):
    project.manifest(kernel(defines={"D": 1}, constants={"c": 1}))
    assert reasons(project) == "not built for this target with this cache before"
    project.build()
    assert len(project.misses("--targets", "sm_90a,compute_90")) == 4
    assert "profile changed from 'release' to 'debug'" in reasons(project, "--profile", "debug")
    other = project.script("other", f'exec {NVCC} "$@"')
    assert "toolkit changed" in reasons(project, "--nvcc", other)
    gcc = project.script("cc", 'exec gcc -DOTHER "$@"')
    assert "host compiler changed" in reasons(project, "--host-compiler", gcc)
    for change, reason in [
        ({"defines": {"D": 2}}, "define D changed from '1' to '2'"),
        ({"defines": {}}, "define D was removed"),
        ({"constants": {"c": 2}}, "constant c changed from '1' to '2'"),
        ({"flags": ["--use_fast_math"]}, "flags changed"),
        ({"entry": "scale<{k} + 1>"}, "entry changed"),
        ({"matrix": {"k": [2, 9]}}, "a new variant"),
    ]:
        project.manifest(kernel(**{"defines": {"D": 1}, "constants": {"c": 1}} | change))
        assert reason in reasons(project)
    project.manifest(kernel([3], name="new", defines={"D": 1}, constants={"c": 1}), version="2")
    assert project.misses() == []


def test_a_wrapper_that_starts_to_add_a_flag(project):
    nvcc = project.wrap_nvcc()
    project.build()
    nvcc.on("other", 'set -- "$@" --use_fast_math')
    assert "toolkit changed" in reasons(project)


@pytest.mark.parametrize("profile", ["release", "debug"])
def test_a_moved_checkout_hits_and_gives_the_same_bytes(project, profile):
    project.write(
        "inc/check.h", "#include <cassert>\n#define WHERE __FILE__ __TIMESTAMP__ __TIME__"
    )
    project.write(
        "scale.cu",
        """#include <cstdio>
#include "check.h"
namespace {
__device__ int calls;
template <int K> __global__ void scale(int* p) { assert(p); printf(WHERE "%d", ++calls * K); }
}""",
    )
    project.manifest(kernel([2]), include_dirs=["inc"], targets=["sm_90", "compute_90"])
    expected = project.built("--profile", profile)
    moved = Project(project.home, "a/much/longer/way/down")
    shutil.copytree(project.root, moved.root, dirs_exist_ok=True, copy_function=shutil.copy)
    shutil.rmtree(project.root)
    assert moved.build("--profile", profile)["compiled"] == 0
    assert moved.archive.read_bytes() == expected
    assert moved.clean("--profile", profile, "-j1", env={"TMPDIR": "/var/tmp"}) == expected
    assert all(bytes(project.home) not in a["code"] for a in moved.extracted())


@pytest.mark.parametrize("restored", [False, True])
def test_a_source_edited_while_it_compiles_is_not_cached(project, restored):
    use_value(project, '#include "v.h"')
    header = project.write("v.h", "#define V 1\n")
    nvcc = project.wrap_nvcc()
    restore = f"echo '#define V 1' >{header}" if restored else ":"
    nvcc.on("ptx", f"echo '#define V 2' >{header}; $NVCC \"$@\"; {restore}; exit")
    assert "v.h changed during the build" in project.refused()
    nvcc.behave()
    project.write("v.h", "#define V 1\n")
    assert project.build()["cached"] == 0
    assert project.constants("v") == [1]


def test_damaged_entries_are_rebuilt(project):
    expected = project.built()
    for damage in (lambda b: b[: len(b) // 2], lambda b: b"", lambda b: bytes([b[0] ^ 1]) + b[1:]):
        for entry in project.cache.glob("*/*/*"):
            entry.write_bytes(damage(entry.read_bytes()))
        assert project.build()["compiled"] == 2
        assert project.archive.read_bytes() == expected
    assert project.build()["compiled"] == 0


def test_a_cache_that_cannot_be_written_costs_one_warning(project):
    result = project.run("build", "m.json", "-o", project.archive, "--cache-dir", "scale.cu")
    assert result.stderr.count("results are not being cached") == 1
    assert len(project.artifacts()) == 2


def test_where_the_cache_is(project):
    def folder(*words, **env):
        return Path(project.json("cache", *words, env=env)["folder"])

    assert folder("--cache-dir", "given") == Path("given")
    assert folder(XDG_CACHE_HOME="/x") == project.cache
    assert folder(CUBINET_CACHE_DIR="", XDG_CACHE_HOME="/x") == Path("/x/cubinet")
    assert folder(CUBINET_CACHE_DIR="") == project.home / ".cache/cubinet"
    homeless = {"CUBINET_CACHE_DIR": "", "HOME": ""}
    assert "--cache-dir" in project.run("cache", status=1, env=homeless).stderr


def test_eviction_keeps_what_was_used_last_and_what_is_not_its_own(project):
    project.manifest(kernel(range(2, 8)))
    project.build()
    for entry in project.cache.glob("*/*/*"):
        os.utime(entry, (0, 0))
    project.manifest(kernel([5]))
    project.build()
    recent = sum(e.stat().st_size for e in project.cache.glob("*/*/*") if e.stat().st_mtime > 0)
    assert project.json("cache")["size"] == sum(
        e.stat().st_size for e in project.cache.glob("*/*/*")
    )
    result = project.json("cache", "--max-size", recent)
    assert result["size"] == recent and result["evicted"] >= 5
    assert project.misses() == []
    notes = next(project.cache.glob("*/*")) / "notes.txt"
    notes.write_text("mine")
    assert project.json("cache", "--max-size", "0")["entries"] == 0
    assert notes.read_text() == "mine"
    project.run("cache", "--max-size", "lots", status=2)
    project.run("cache", "--max-size=-1", status=2)
