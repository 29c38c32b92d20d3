"""`cubinet-wheel`, and finding what it makes."""

import base64
import csv
import email
import hashlib
import zipfile

import pytest
from running import build_altered, install, pack, python, run

TARGETS = """
import cubinet
kernels = cubinet.KernelSet(name="saxpy")
print(*(kernels.find("saxpy", {"items": 1}, device=device).target for device in (0, 1)))
"""
OPERATORS = "from cubinet._loader import operators; operators.preload(0)"


def test_a_whole_wheel_is_found_by_its_sets_name(saxpy, stand_in, tmp_path):
    (wheel,) = pack(saxpy, tmp_path)
    assert wheel.name == "saxpy_kernels-1.0.0-py3-none-any.whl"
    found = python(TARGETS, install(tmp_path / "site", wheel), LD_LIBRARY_PATH=stand_in)
    assert found.stdout.split() == ["sm_90a", "compute_80"]


def test_wheels_for_one_target_each_install_side_by_side(saxpy, stand_in, tmp_path):
    ptx, hopper = pack(saxpy, tmp_path, "--split", "--name", "My.Saxpy", "--version", "2+cu130")
    assert hopper.name == "my_saxpy_sm90a-2+cu130-py3-none-any.whl"
    sites = install(tmp_path / "ptx", ptx), install(tmp_path / "hopper", hopper)
    assert python(TARGETS, sites[0], LD_LIBRARY_PATH=stand_in).stdout.split()[0] == "compute_80"
    assert python(TARGETS, *sites, LD_LIBRARY_PATH=stand_in).stdout.split()[0] == "sm_90a"


def test_a_wheel_is_reproducible_data_with_a_true_record(saxpy, tmp_path):
    (tmp_path / "terms").write_text("Terms")
    first, second = (pack(saxpy, tmp_path / at, "--license", tmp_path / "terms")[0] for at in "ab")
    assert first.read_bytes() == second.read_bytes()
    with zipfile.ZipFile(first) as wheel:
        files = {name: wheel.read(name) for name in wheel.namelist()}
    assert [data for name, data in files.items() if "dist-info" not in name] == [saxpy.read_bytes()]
    assert files["saxpy_kernels-1.0.0.dist-info/licenses/LICENSE"] == b"Terms"
    *rows, _ = csv.reader(files.pop("saxpy_kernels-1.0.0.dist-info/RECORD").decode().splitlines())
    assert [row[0] for row in rows] == list(files)
    for name, digest, size in rows:
        stated = base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "=")
        assert (stated, int(size)) == (hashlib.sha256(files[name]).digest(), len(files[name]))


def test_a_wheel_has_the_metadata_that_it_is_given(saxpy, tmp_path):
    (tmp_path / "README.md").write_bytes("\ufeff# Saxpy\r\n\r\nTrès vite.\r\n".encode())
    for name in "COPYING", "NOTICE":
        (tmp_path / name).write_text(name)
    requirements = ["cubinet[cu13]>=0.1, <0.2", 'numpy==2.*; python_version >= "3.11"']
    (wheel,) = pack(
        saxpy,
        tmp_path,
        "--summary=Scales, then adds",
        f"--description={tmp_path}/README.md",
        "--url=https://example.org/?a=b",
        "--url=Bug tracker=https://example.org/bugs",
        *(f"--requires={each}" for each in requirements),
        *(f"--license={tmp_path}/{name}" for name in ("COPYING", "NOTICE")),
    )
    info = zipfile.Path(wheel, "saxpy_kernels-1.0.0.dist-info/")
    metadata = email.message_from_string((info / "METADATA").read_bytes().decode())
    assert metadata["Summary"] == "Scales, then adds"
    assert metadata["Description-Content-Type"] == "text/markdown"
    assert metadata.get_payload() == "# Saxpy\n\nTrès vite.\n"
    assert metadata.get_all("Project-URL") == [
        "Homepage, https://example.org/?a=b",
        "Bug tracker, https://example.org/bugs",
    ]
    assert metadata.get_all("Requires-Dist") == requirements
    names = metadata.get_all("License-File")
    assert [(info / "licenses" / name).read_text() for name in names] == ["COPYING", "NOTICE"]


def test_a_carried_lock_keeps_out_other_builds(saxpy, stand_in, tmp_path):
    other = build_altered(tmp_path / "other", kernel={"defines": {"OTHER": "1"}})
    lock, other_lock = saxpy.with_suffix(".lock"), other.with_suffix(".lock")
    refusal = run("cubinet-wheel", saxpy, "-o", tmp_path, "--lock", other_lock, status=1).stderr
    assert "is stale" in refusal and not list(tmp_path.glob("*.whl"))

    site = install(tmp_path / "site", *pack(saxpy, tmp_path, "--split", "--lock", lock))
    found = python(TARGETS, site, LD_LIBRARY_PATH=stand_in, CUBINET_PATH=other)
    assert found.stdout.split() == ["sm_90a", "compute_80"]
    assert f"in {other}, stale" in found.stderr
    second = install(tmp_path / "second", *pack(other, tmp_path, "--lock", other_lock))
    assert "different releases" in python(TARGETS, site, second, status=1).stderr


def test_a_wheel_over_the_limit_becomes_parts_that_install_together(saxpy, stand_in, tmp_path):
    run("cubinet", "keygen", "-o", tmp_path / "k")
    options = "--version=2+cu130", "--key", tmp_path / "k.key"
    (whole,) = pack(saxpy, tmp_path / "whole", *options)
    assert len(pack(saxpy, tmp_path / "roomy", *options, "--max-size=1M")) == 1
    limit = whole.stat().st_size // 2
    wheels = pack(saxpy, tmp_path / "dist", *options, f"--max-size={limit}")
    assert len(wheels) > 2 and max(wheel.stat().st_size for wheel in wheels) <= limit

    site = install(tmp_path / "site", "--find-links", tmp_path / "dist", "saxpy-kernels")
    trusting = {"CUBINET_TRUST": tmp_path / "k.pub", "LD_LIBRARY_PATH": stand_in}
    assert python(TARGETS, site, **trusting).stdout.split() == ["sm_90a", "compute_80"]
    archive = site / "_cubinet_saxpy_kernels/kernels.cubinet"
    run("cubinet", "verify", archive)
    assert "Join them" in run("cubinet-wheel", archive, "-o", tmp_path, status=1).stderr
    archive.with_name("kernels.cubinet.part2").unlink()
    assert "truncated" in run("cubinet", "verify", archive, status=1).stderr


def test_a_sets_name_stays_text(tmp_path):
    name = "[é] = $(x), y"
    archive = build_altered(tmp_path, name=name)
    assert "Give --name" in run("cubinet-wheel", archive, "-o", tmp_path, status=1).stderr
    site = install(tmp_path / "site", *pack(archive, tmp_path, "--name", "odd"))
    code = f"import cubinet; print(len(cubinet.installed_archives({name!r})))"
    assert python(code, site).stdout == "1\n"


@pytest.mark.parametrize(
    "option",
    [
        "--name=../up",
        "--version=1.0\nName: other",
        "--version=v1",
        "--summary=one\nRequires-Dist: two",
        "--url=Source=example.org",
        "--requires=torch 2",
        "--requires=torch\nName: other",
        "--max-size=300",
    ],
)
def test_a_bad_option_is_refused(saxpy, tmp_path, option):
    refusal = run("cubinet-wheel", saxpy, "-o", tmp_path, option, status=1).stderr
    assert "Give " in refusal and option.split("=")[0] in refusal
    assert not list(tmp_path.iterdir())


def test_a_damaged_archive_is_refused(saxpy, tmp_path):
    data = bytearray(saxpy.read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "bad.cubinet").write_bytes(data)
    refusal = run("cubinet-wheel", tmp_path / "bad.cubinet", "-o", tmp_path, status=1).stderr
    assert "bad.cubinet" in refusal and "Traceback" not in refusal
    assert not list(tmp_path.glob("*.whl"))


def test_a_missing_kernel_wheel_names_the_fix():
    error = python(OPERATORS, status=1).stderr
    assert "no installed wheel holds" in error and "pip install cubinet-kernels-cu13==" in error


def test_a_stale_kernel_wheel_names_both_versions_and_the_fix(stand_in, tmp_path):
    old = build_altered(tmp_path, name="cubinet", version="0.0.9", kernel={"name": "moe_sort"})
    site = install(tmp_path / "site", *pack(old, tmp_path))
    error = python(OPERATORS, site, status=1, LD_LIBRARY_PATH=stand_in).stderr
    assert "stale" in error and "0.0.9" in error and "pip install cubinet-kernels-cu13==" in error


def test_a_wheel_replaces_only_an_earlier_wheel(saxpy, tmp_path):
    ptx, wheel = pack(saxpy, tmp_path, "--split")
    expected = wheel.read_bytes()
    wheel.write_bytes(expected[:100] + b"damaged")
    wheel.chmod(0o600)
    pack(saxpy, tmp_path, "--split")
    assert (wheel.read_bytes(), wheel.stat().st_mode & 0o777) == (expected, 0o600)

    ptx.unlink()
    with zipfile.ZipFile(wheel, "w") as other:
        other.writestr("someone_elses/__init__.py", "")
    words = "cubinet-wheel", saxpy, "-o", tmp_path, "--split"
    assert "--force" in run(*words, status=1).stderr
    assert "is an input" in run(*words, "--force", "--license", wheel, status=1).stderr
    assert list(tmp_path.iterdir()) == [wheel] and b"someone_elses" in wheel.read_bytes()

    target = wheel.rename(tmp_path / "target")
    wheel.symlink_to(target)
    pack(saxpy, tmp_path, "--split", "--force")
    assert wheel.is_symlink() and target.read_bytes() == expected


def test_an_archive_with_no_version_makes_version_0(saxpy, tmp_path):
    run("cubinet", "extract", saxpy, "-o", tmp_path / "code")
    run("cubinet", "import", tmp_path / "code", "-o", tmp_path / "plain.cubinet")
    (wheel,) = pack(tmp_path / "plain.cubinet", tmp_path)
    assert wheel.name == "code_kernels-0-py3-none-any.whl"
