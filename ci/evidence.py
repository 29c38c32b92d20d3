"""Lists, for each target of an archive, whether its exact bytes have been run on a GPU.

Usage: evidence.py ARCHIVE [REPORT...], with `cubinet` on PATH. The reports are cubinet-check's.
Code is matched by its digest, so a report also holds for a signed, split or merged archive.
The exit status is 1 if any of the archive's code was launched in a check that failed.
"""

import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A target, and the digest of a cubin or of PTX.
Artifact = tuple[str, str]


@dataclass(frozen=True)
class Report:
    name: str
    result: str
    machine: str
    launched: frozenset[Artifact]


def can_run(target: str, capability: str) -> bool:
    kind, number, suffix = re.split(r"_(\d+)", target)
    built, gpu = int(number), int(capability.replace(".", ""))
    built, gpu = (110 if each == 101 else each for each in (built, gpu))  # its former name
    if suffix == "a":
        return built == gpu
    return built <= gpu and (built // 10 == gpu // 10 or (kind, suffix) == ("compute", ""))


def contradiction(data: dict[str, Any]) -> str | None:
    """What cubinet-check could not have written."""
    counts = data["tests"]
    if data["result"] not in ("passed", "failed", "incomplete"):
        return f"its result is '{data['result']}'"
    if data["result"] == "passed" and (counts["failed"] or not counts["passed"]):
        return f"it says that it passed, with the counts {counts}"
    for target in sorted({each["target"] for each in data["launched"]}):
        if not can_run(target, data["gpu"]["capability"]):
            return f"its GPU cannot run {target}"
    return None


def read_report(path: Path) -> Report:
    try:
        data = json.loads(path.read_bytes())
        gpu, driver = data["gpu"], data["driver"]
        release = f"driver {driver['version']}" if driver["version"] else "a driver"
        machine = (
            f"{gpu['name']} ({gpu['capability']}), {release} for CUDA {driver['cuda']}, "
            f"{data['cpu']}"
        )
        launched = frozenset((each["target"], each["digest"]) for each in data["launched"])
        if fault := contradiction(data):
            sys.exit(f"{path} has been edited: {fault}. Run `cubinet-check --report` again.")
        return Report(path.name, data["result"], machine, launched)
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{path} cannot be read as a report ({error!r}). Use `cubinet-check --report`.")


def artifacts_by_target(archive: Path) -> dict[str, set[Artifact]]:
    found = defaultdict(set)
    with tempfile.TemporaryDirectory() as folder:
        listing = subprocess.check_output(["cubinet", "extract", "--json", archive, "-o", folder])
        for each in json.loads(listing)["artifacts"]:
            digest = hashlib.blake2b(Path(each["file"]).read_bytes(), digest_size=32).hexdigest()
            found[each["target"]].add((each["target"], digest))
    return found


def row(target: str, artifacts: set[Artifact], reports: list[Report]) -> str:
    relevant = [report for report in reports if report.launched & artifacts]
    run = artifacts & {
        each for report in relevant if report.result == "passed" for each in report.launched
    }
    if any(report.result == "failed" for report in relevant):
        status = "**Failed**"
    else:
        status = "Run" if run == artifacts else "Partly run" if run else "**Never run**"
    places = "; ".join(f"{each.name}: {each.result} on {each.machine}" for each in relevant)
    return f"| {target} | {status} | {len(run)} of {len(artifacts)} | {places} |"


def page(archive: Path, targets: dict[str, set[Artifact]], reports: list[Report]) -> Iterator[str]:
    yield f"# What has been run of {archive.name}\n"
    yield f"The archive's SHA-256 is `{hashlib.sha256(archive.read_bytes()).hexdigest()}`."
    yield "An artifact counts as run if its exact bytes were launched by a `cubinet-check` in which"
    yield "the whole suite passed.\n"
    yield "| Target | Status | Artifacts run | Reports |\n| --- | --- | --- | --- |"
    for target in sorted(targets, key=lambda name: (len(name.rstrip("af")), name)):
        yield row(target, targets[target], reports)
    held = set().union(*targets.values())
    if others := [report.name for report in reports if not report.launched & held]:
        yield f"\nThese reports are about other bytes, and do not count: {', '.join(others)}."
    if not any(each.result == "passed" and each.machine.endswith("aarch64") for each in reports):
        yield "\nNo report has passed on aarch64, so that wheel has **never been run on a GPU**."


def main(archive: Path, *paths: Path) -> None:
    reports = [read_report(path) for path in paths]
    targets = artifacts_by_target(archive)
    print(*page(archive, targets, reports), sep="\n")
    held = set().union(*targets.values())
    if failed := [
        each.name for each in reports if each.result == "failed" and each.launched & held
    ]:
        sys.exit(
            f"{archive.name} holds code that failed its check in {', '.join(failed)}. Fix that "
            "kernel or, if the machine was at fault, withdraw the report."
        )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
