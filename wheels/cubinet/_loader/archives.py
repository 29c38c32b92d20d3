"""Archives as files: which are installed, and what they hold. Nothing here needs a GPU."""

import json
import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

from cubinet._loader.errors import Error
from cubinet._loader.files import COMMAND, StrPath

ENTRY_POINTS = "cubinet.archives"
RECORDING_ENTRY_POINTS = "cubinet.recordings"
# Not "kernels.lock", which other packages may keep beside their archives for their own use.
LOCK_NAME = "cubinet-wheel.lock"


@dataclass(frozen=True)
class Artifact:
    """One variant built for one target."""

    kernel: str
    implementation: str
    params: dict[str, str]
    target: str
    symbol: str
    size: int
    constants: dict[str, int]
    argument_sizes: list[int]
    registers: int
    argument_types: list[str] | None = None


def report(verb: str, archive: StrPath, *options: str, stdin: str | None = None) -> Any:
    """Runs a verb of the command on an archive, and gives its JSON."""
    words = [str(COMMAND), verb, "--json", *options, os.path.abspath(archive)]
    done = subprocess.run(
        words, input=stdin, capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode != 0:
        raise Error(done.stderr.strip().removeprefix("cubinet: ") or done.stdout.strip())
    return json.loads(done.stdout)


def spelt(value: object) -> str:
    """A parameter's value as the loader compares it."""
    return value if isinstance(value, str) else json.dumps(value)


def _artifact(listed: dict[str, Any]) -> Artifact:
    params: dict[str, str] = {}
    for axis, value in listed["params"].items():
        if isinstance(value, dict):
            params |= {f"{axis}.{field}": spelt(part) for field, part in value.items()}
        else:
            params[axis] = spelt(value)
    listed = listed | {"params": params}
    return Artifact(*(listed[field.name] for field in fields(Artifact)))


def inspect(archive: StrPath) -> list[Artifact]:
    """Every artifact in an archive, for whichever GPU."""
    return [_artifact(listed) for listed in report("ls", archive)["artifacts"]]


def entry_name(set_name: str) -> str:
    return quote(set_name, safe="")


def installed_archives(name: str) -> list[Path]:
    """The archives of the kernel set `name` that installed wheels hold."""
    return offered_archives(ENTRY_POINTS, name)


def search_path(name: str, advice: str) -> list[Path]:
    """A set's installed archives. The loader adds those on CUBINET_PATH."""
    archives = installed_archives(name)
    if not archives and not os.environ.get("CUBINET_PATH"):
        raise Error(f"no installed wheel holds the kernel set '{name}'.\n{advice}")
    return archives


def carried_lock(archives: Iterable[Path]) -> Path | None:
    """The lock that came with these installed archives, if any did."""
    beside = (archive.with_name(LOCK_NAME) for archive in archives)
    locks = {tuple(lock.read_text("utf-8-sig").split()): lock for lock in beside if lock.exists()}
    if len(locks) > 1:
        raise Error(
            f"the wheels that installed {' and '.join(map(str, locks.values()))} are of different "
            "releases, since those locks differ. Install one release of them all, or give a lock."
        )
    return next(iter(locks.values()), None)


def offered_archives(group: str, name: str | None) -> list[Path]:
    """Those of one set, or of all, that installed wheels offer in a group of entry points."""
    # This import would double the start-up time of the command.
    from importlib.metadata import entry_points

    archives: set[Path] = set()
    for entry in entry_points(group=group):
        if name is not None and entry.name != entry_name(name):
            continue
        spec = find_spec(entry.module)
        if spec is None or not spec.submodule_search_locations:
            raise Error(
                f"the entry point '{entry.name}' of {group} names '{entry.module}', "
                "which is not an installed package. Install its wheel again, or uninstall it."
            )
        for folder in spec.submodule_search_locations:
            archives.update(Path(folder).glob("*.cubinet"))
    return sorted(archives)
