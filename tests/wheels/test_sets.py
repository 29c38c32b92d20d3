"""Opening, inspecting and loading."""

import cubinet
import pytest
from running import build_altered

pytestmark = pytest.mark.usefixtures("stand_in")


def test_inspect_lists_every_target(saxpy):
    artifacts = cubinet.inspect(saxpy)
    assert sorted((each.params["items"], each.target) for each in artifacts) == [
        (items, target) for items in "14" for target in ("compute_80", "sm_90a")
    ]
    for artifact in artifacts:
        assert artifact.argument_sizes == [4, 8, 8, 8]
        assert artifact.constants["tile"] == 256 * int(artifact.params["items"])


def test_inspect_names_a_file_that_is_no_archive(saxpy):
    with pytest.raises(cubinet.Error, match="saxpy.cu"):
        cubinet.inspect(saxpy.with_name("saxpy.cu"))


def test_the_parameters_that_inspect_gives_find_their_variant(tmp_path):
    matrix = {"items": [1], "tile": [{"wide": True, "type": "int"}, {"wide": False, "type": "int"}]}
    archive = build_altered(tmp_path, kernel={"matrix": matrix})
    kernels = cubinet.KernelSet(archive)
    first, second = (artifact.params for artifact in cubinet.inspect(archive))
    assert first == {"items": "1", "tile.type": "int", "tile.wide": "false"}
    assert kernels.find("saxpy", first).params == first
    assert kernels.find("saxpy", {"tile.wide": True}).params == second


def test_variants_load_only_when_asked(saxpy):
    kernels = cubinet.KernelSet(saxpy)
    assert [each.constant("tile") for each in kernels.variants("saxpy")] == [256, 1024]
    assert kernels.profile().cubins == 1
    kernels.preload("saxpy")
    assert (kernels.profile().cubins, kernels.profile().ptx) == (2, 0)


def test_a_fallback_is_logged_or_if_strict_raised(saxpy, caplog):
    kernels = cubinet.KernelSet(saxpy)
    assert kernels.find("saxpy", {"items": 4}, device=1).target == "compute_80"
    assert "PTX" in caplog.text
    assert any("sm_90a" in line for line in kernels.profile(device=1).skipped)
    with pytest.raises(cubinet.Error, match="PTX"):
        cubinet.KernelSet(saxpy, strict=True).preload(device=1)


def test_a_lock_refuses_other_sources_and_debug_needs_leave(saxpy, tmp_path):
    other = build_altered(tmp_path, "--profile", "debug", defines={"CHANGED": "1"})
    with pytest.raises(cubinet.Error, match="debug"):
        cubinet.KernelSet(other).preload()
    assert cubinet.KernelSet(other, allow_debug=True).variants("saxpy")
    with pytest.raises(cubinet.Error, match="stale"):
        cubinet.KernelSet(other, lock=saxpy.with_suffix(".lock"), allow_debug=True).preload()


def test_requests_that_cannot_be_met(saxpy):
    with pytest.raises(ValueError, match="path of an archive"):
        cubinet.KernelSet()
    with pytest.raises(cubinet.Error, match="no installed wheel holds the kernel set 'other'"):
        cubinet.KernelSet(name="other")
    with pytest.raises(cubinet.Error, match="'absent'"):
        cubinet.KernelSet(saxpy, required=["absent"]).preload()
    with pytest.raises(ValueError, match="items"):
        cubinet.KernelSet(saxpy).find("saxpy")
    with pytest.raises(ValueError, match="null character"):
        cubinet.KernelSet(saxpy).find("saxpy\0other")


def test_a_closed_set_and_its_kernels_refuse_calls(saxpy):
    kernels = cubinet.KernelSet(saxpy)
    kernel = kernels.find("saxpy", {"items": 1})
    kernels.close()
    kernels.close()
    for call in kernels.preload, lambda: kernel.launch(1, 1, 1.0, None, None, 0):
        with pytest.raises(ValueError, match="closed"):
            call()
