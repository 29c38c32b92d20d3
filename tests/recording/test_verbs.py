"""A recording is an ordinary archive."""

import os

from machine import REPOSITORY

GPU = {"LD_LIBRARY_PATH": os.environ["CUBINET_STAND_IN_DIR"]}


def test_verify_finds_any_flipped_byte(recorded):
    data = recorded.archive.read_bytes()
    recorded.cubinet("verify", recorded.archive)
    for at in range(0, len(data), 7):
        recorded.archive.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        recorded.cubinet("verify", recorded.archive, status=1)


def test_merge_joins_models_and_gpus_and_stores_shared_files_once(recorder, server):
    noise = recorder.home / "noise"
    noise.write_bytes(os.urandom(300_000))
    inputs = [recorder.home / f"{name}.cubinet" for name in ("qwen", "llama", "hopper")]
    for archive, env in zip(inputs, (None, None, GPU), strict=True):
        recorder.record_folder(f"cp {noise} .; echo >{archive.stem}", output=archive, env=env)
    merged = recorder.json("merge", *inputs, "-o", server.archive)
    assert (merged["parts"], merged["entries"]) == (2, 5)
    assert merged["size"] < 302_000
    assert server.json("ls", server.archive)["name"] == "r"
    assert server.in_folder("ls").stdout.split() == ["llama", "noise", "qwen"]
    assert server.in_folder("ls", env=GPU).stdout.split() == ["hopper", "llama", "noise", "qwen"]


def test_merge_says_when_it_drops_a_different_entry(recorder, recorded):
    # This one asks a compiler a question, which does not make it a part of its own.
    recorder.record_folder(
        "gcc --version; echo other >b; mkdir sub; echo one >sub/a", output="late"
    )
    done = recorder.cubinet("merge", recorder.archive, "late", "-o", recorded.home / "both")
    assert "1 entry of late is left out" in done.stderr
    assert recorded.in_folder("cat b", archive="both").stdout == "two\n"


def test_merge_keeps_kernels_beside_a_recording(recorded):
    kernels = REPOSITORY / "tests/fixtures/format-1.cubinet"
    both = recorded.home / "both.cubinet"
    for inputs in ([kernels, recorded.archive], [recorded.archive, kernels]):
        recorded.cubinet("merge", *inputs, "-o", both)
        listing = recorded.json("ls", both)
        assert (listing["name"], len(listing["artifacts"])) == ("runtime-tests", 25)
        assert recorded.in_folder("cat b", archive=both).stdout == "two\n"


def test_diff(recorder, recorded):
    other = recorder.home / "other.cubinet"
    recorder.record_folder("echo changed >b; echo three >c", output=other)
    diff = recorder.json("diff", recorded.archive, other)
    names = [[row["kernel"] for row in diff[key]] for key in ("added", "removed", "changed")]
    assert names == [["c"], ["sub/a"], ["b"]]
    assert "0 changed, 2 unchanged" in recorder.cubinet("diff", other, other).stdout


def test_reports_keep_names_as_text(recorder):
    recorder.record_folder("echo x >'<img src=x>|'")
    assert (
        "&#60;img src=x&#62;&#124;"
        in recorder.cubinet("report", "--markdown", recorder.archive).stdout
    )
    page = recorder.cubinet("report", recorder.archive).stdout
    assert "<img" not in page and "\\u003cimg src=x>" in page


def test_doctor_says_whether_a_recording_fits(recorder):
    recorder.record_folder("echo x >a", env=GPU)
    assert "fits: Stand-in GPU 0" in recorder.cubinet("doctor", recorder.archive, env=GPU).stdout
    assert (
        "this machine has no GPU" in recorder.cubinet("doctor", recorder.archive, status=1).stdout
    )
