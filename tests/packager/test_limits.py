"""Large inputs work or are refused, all under a cap of 1 GB of memory and 20 s of CPU."""

import json
import resource
import struct

import pytest
from harness import kernel, limit


def capped():
    limit(resource.RLIMIT_AS, 1 << 30)()
    limit(resource.RLIMIT_CPU, 20)()


def axes(count, size):
    return {"k": [1]} | {f"a{i}": list(range(size)) for i in range(count)}


def manifest(*kernels, **keys):
    return json.dumps({"name": "set", "targets": ["sm_90"], "kernels": kernels} | keys)


TOO_MUCH = {
    "variants": (lambda: manifest(kernel(matrix=axes(9, 10))), "1000000000 variants; the limit is"),
    "overflow": (lambda: manifest(kernel(matrix=axes(64, 2))), "the limit is 1000000"),
    "variants in all": (
        lambda: manifest(*[kernel(name=f"k{i}", matrix=axes(2, 900)) for i in range(50)]),
        "1620000 variants; the limit is 1000000",
    ),
    "artifacts": (
        lambda: manifest(kernel(matrix=axes(2, 600)), targets=["sm_80", "sm_86", "sm_90"]),
        "1080000 artifacts; the limit is 1000000",
    ),
    "long values": (
        lambda: manifest(kernel(matrix=axes(5, 10) | {"text": ["x" * 16000]})),
        "limit of 512.0 MiB",
    ),
    "many axes": (lambda: manifest(kernel(matrix=axes(5000, 1) | axes(5, 10))), "limit of 512.0"),
    "placeholders": (
        lambda: manifest(kernel(entry="{t}" * 5000, matrix=axes(2, 10) | {"t": ["x" * 16000]})),
        "limit of 512.0 MiB",
    ),
    "shared defines": (
        lambda: manifest(
            *[kernel(name=f"k{i}") for i in range(20000)],
            defines={f"D{i}": 1 for i in range(20000)},
        ),
        "limit of 512.0 MiB",
    ),
    "lists": (lambda: "[" * 10000 + "]" * 10000, "limit of 32"),
    "objects": (lambda: '{"a":' * 10000 + "1" + "}" * 10000, "limit of 32"),
    "values": (lambda: "[" + "0," * 10**7 + "0]", "limit of 2000000 values"),
    "key": (lambda: manifest(**{"k" * 10**6: 1}), "limit of 1024 bytes"),
    "string": (lambda: manifest(kernel(name="n" * 10**6)), "limit of 16384 bytes"),
    "mistakes": (lambda: manifest(**{f"key{i}": 1 for i in range(10**6)}), "first 100 mistakes"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_too_much_is_refused_with_the_limit(project, case):
    make, expected = TOO_MUCH[case]
    project.write("m.json", make())
    assert expected in project.refused(preexec_fn=capped)


def test_endless_and_huge_files(project):
    assert (
        "limit of 64.0 MiB" in project.run("plan", "/dev/zero", status=1, preexec_fn=capped).stderr
    )
    with (project.root / "scale.cu").open("r+b") as source:
        source.truncate(1 << 36)
    assert "scale.cu is over the limit of 128.0 MiB" in project.refused(preexec_fn=capped)


def test_an_index_that_claims_gigabytes(project, sample):
    archive = bytearray(sample.archive.read_bytes())
    struct.pack_into("<I", archive, 12, 0xFFFFFFFF)
    path = project.write("a.cubinet", bytes(archive))
    assert "the limit is 16 MiB" in project.run("ls", path, status=1, preexec_fn=capped).stderr


def test_a_long_list_of_exclusions(project):
    exclude = [{"a0": i, "a1": j} for i in range(300) for j in range(300) if i or j > 1]
    project.manifest(kernel(matrix=axes(2, 300) | {"exclude": exclude}))
    assert [miss["params"]["a1"] for miss in project.misses(preexec_fn=capped)] == [0, 1]


def test_a_hundred_thousand_artifacts(project):
    """Ten compiles serve them all, since the code uses one axis alone."""
    project.manifest(kernel(matrix=axes(2, 100) | {"k": list(range(2, 12))}))
    assert project.build("-j2")["compiled"] == 100_000
    first = project.archive.read_bytes()
    cap = {"preexec_fn": limit(resource.RLIMIT_AS, 1 << 30)}
    assert project.build("-j2", **cap)["cached"] == 100_000
    assert project.archive.read_bytes() == first
    project.run("verify", project.archive, **cap)
    listed = project.json("ls", project.archive, **cap)["artifacts"]
    assert len({tuple(artifact["params"].values()) for artifact in listed}) == 100_000
    assert all(f"ILi{artifact['params']['k']}E" in artifact["symbol"] for artifact in listed)
    selected = project.json("select", project.archive, "--cc=9.0", "--driver=99.0", **cap)
    assert len(selected["chosen"]) == 100_000
