"""Lets a JIT that builds with Ninja find its work done on another machine.

Ninja compares commands and file times, so it rebuilds a module that has moved, and it cannot do so
without a compiler. After each build, the agent therefore writes a stamp beside the module: a digest
of the build file without its paths, and of each file that the compiler read. While those are the
same, Ninja is not started.

The stamp names each file relative to a path in the build file. On another machine, the path at the
same place in the new build file says where to look.
"""

import glob
import json
import os
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .command import jit_of, settings
from .digests import digest, file_digest
from .files import publish
from .ninja_first_stamp import matches_first_stamp

STAMP = "cubinet-stamp.json"
# nvcc adds these to its arguments.
_FLAG_VARIABLES = "NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS"
# These change where a compiler looks, and often differ where there is none.
_SEARCH_VARIABLES = "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"
# Which compiler builds a module says nothing about what it computes.
_TOOLS = re.compile(r"^(?:cc|cxx|nvcc|\w+_launcher) *=.*|-ccbin +\S+", re.MULTILINE)
_PATH = re.compile(r"(^cuda_home = |(?<=\s)(?:-I|-L|-isystem)?)(/(?:\$[ :]|[^\s:])+)", re.MULTILINE)


class Module:
    """One build file, and the folder that holds its stamp and its results."""

    def __init__(self, build_file: Path, variables: dict[str, str]) -> None:
        self.folder = build_file.parent
        self._paths: list[str] = []
        text = _TOOLS.sub("", os.fsdecode(build_file.read_bytes()).replace("$\n", ""))
        rules = _PATH.sub(self._take_path, text).split()
        self._flags = digest(rules, [variables.get(name, "") for name in _FLAG_VARIABLES])
        values = [variables.get(name, "") for name in _SEARCH_VARIABLES]
        self._search = digest(values)
        folders = filter(None, os.pathsep.join(values).split(os.pathsep))
        self._searched = [os.path.normpath(self.folder / folder) for folder in folders]

    def _take_path(self, found: re.Match[str]) -> str:
        path = os.path.normpath(re.sub(r"\$(.)", r"\1", found[2]))
        self._paths.append(path)
        # An object may be named after its source's folder, and a toolkit's name holds its version.
        is_named = not path.endswith(".o") and not found[1].startswith("cuda_home")
        return f"{found[1]}@/{os.path.basename(path) * is_named}"

    def _locate(self, anchor: int, name: str) -> str:
        return name if anchor < 0 else os.path.normpath(os.path.join(self._paths[anchor], name))

    def _name(self, file: str) -> tuple[int, str]:
        """The number of the nearest path in the build file, and the way from there."""
        shared = [len(os.path.commonpath([path, file])) for path in self._paths]
        inside = [n for path, n in zip(self._paths, shared, strict=True) if n == len(path)]
        if not inside and (file.startswith("/usr/") or max(shared) == 1):
            return -1, file
        anchor = shared.index(max(shared))
        return anchor, os.path.relpath(file, self._paths[anchor])

    def _rivals(self, inputs: list[list[Any]], searched: list[str]) -> list[list[Any]]:
        """The other include folders that hold a header's name. A new one might hide that header."""
        names = {name for anchor, name, _ in inputs if anchor >= 0 and name[0] != "."}
        for folder in searched:
            files = (self._locate(anchor, name) for anchor, name, _ in inputs)
            names |= {file[len(folder) + 1 :] for file in files if file.startswith(folder + "/")}
        rivals, paths = [], self._paths + searched
        for anchor, path in enumerate(paths):
            if os.path.isdir(path) and path not in paths[:anchor]:
                tops = set(os.listdir(path))
                here = (name for name in names if name.partition("/")[0] in tops)
                rivals += [[anchor, name] for name in here if os.path.isfile(f"{path}/{name}")]
        return sorted(rivals)

    def _has_changed(self, anchor: int, name: str, recorded: str) -> bool:
        found = file_digest(self._locate(anchor, name))
        # A machine with no compiler has none of its headers either.
        is_absent = found is None or (anchor < 0 and name.startswith("/usr/"))
        return found != recorded and not (is_absent and settings().lacks_compiler)

    def is_built(self) -> bool:
        try:
            stamp = json.loads((self.folder / STAMP).read_bytes())
        except (OSError, ValueError):
            return matches_first_stamp(self.folder)
        known = set(map(tuple, stamp["rivals"]))
        searched = self._searched if stamp["search"] == self._search else []
        return (
            stamp["flags"] == self._flags
            and (stamp["search"] == self._search or settings().lacks_compiler)
            and all(file_digest(f"{self.folder}/{name}") for name in stamp["results"])
            and not any(self._has_changed(*each) for each in stamp["inputs"])
            and known.issuperset(map(tuple, self._rivals(stamp["inputs"], searched)))
        )

    def can_build_incrementally(self) -> bool:
        """Whether Ninja will notice all that has changed: it sees only newer files and commands."""
        try:
            stamp = json.loads((self.folder / STAMP).read_bytes())
            built = (self.folder / STAMP).stat().st_mtime_ns
            changed = [
                self._locate(*each[:2]) for each in stamp["inputs"] if self._has_changed(*each)
            ]
            return (
                (stamp["flags"], stamp["search"]) == (self._flags, self._search)
                and stamp["rivals"] == self._rivals(stamp["inputs"], self._searched)
                and all(os.stat(file).st_mtime_ns > built for file in changed)
            )
        except (OSError, ValueError):
            return False

    def write_stamp(self, read: dict[str, list[str]], results: list[str], began: int) -> None:
        """`read` has the files that each object was compiled from. `began` is the build's start."""
        own = f"{self.folder}/"
        files = {file for target in read if target.startswith(own) for file in read[target]}
        if not files:
            return
        for path in self._paths:
            files.update(glob.glob(glob.escape(path) + "/lib*.a") if path[:5] != "/usr/" else ())
            if os.path.isfile(path) and not (path.startswith(own) and path.endswith((".o", ".so"))):
                files.add(path)
        inputs = [[*self._name(file), file_digest(file)] for file in sorted(files)]
        # The compiler may have read such a file before it changed, or after.
        if any(not os.path.exists(file) or os.stat(file).st_ctime_ns > began for file in files):
            return
        stamp = {
            "flags": self._flags,
            "search": self._search,
            "results": [result.removeprefix(own) for result in results if result.startswith(own)],
            "inputs": inputs,
            "rivals": self._rivals(inputs, self._searched),
        }
        publish(own + STAMP, json.dumps(stamp).encode())


def _build_file(words: list[str], folder: Path) -> tuple[Path, Path] | None:
    """The folder and the file that Ninja would use, or None unless the words ask for a build."""
    name, rest = "build.ninja", iter(words[1:])
    for word in rest:
        if word == "-C":
            folder /= next(rest, "")
        elif word == "-f":
            name = next(rest, "")
        elif word == "-j":
            next(rest, "")
        elif not re.fullmatch(r"-v|-j\d+", word):
            return None
    return folder, folder / name


def _ask(ninja: list[str], options: dict[str, Any], *tool: str) -> list[str]:
    done = subprocess.run([*ninja, "-t", *tool], capture_output=True, env=options.get("env"))
    return os.fsdecode(done.stdout).splitlines()


def run_unless_built(words: list[str], options: dict[str, Any], run: Callable[[], Any]) -> Any:
    """`options` are those of subprocess.run(), and `run` makes that call."""
    found = _build_file(words, Path(options.get("cwd") or ".").absolute())
    # SGLang builds in a hidden folder, and has a check of its own.
    if not found or not found[1].is_file() or not jit_of(str(found[0])) or found[0].name[0] == ".":
        return run()
    folder, build_file = found
    included = re.findall(r"^subninja (.+)", os.fsdecode(build_file.read_bytes()), re.MULTILINE)
    variables = dict(options.get("env") or os.environ)
    modules = [Module(folder / file, variables) for file in included or [build_file]]
    stale = [module for module in modules if not module.is_built()]
    if not stale:
        nothing = "" if options.get("text") or options.get("encoding") else b""
        return subprocess.CompletedProcess(words, 0, nothing, nothing)

    if not all(module.can_build_incrementally() for module in stale):
        (folder / ".ninja_log").unlink(missing_ok=True)
    for module in modules:
        (module.folder / STAMP).unlink(missing_ok=True)
    began = time.time_ns()
    done = run()
    if done.returncode != 0:
        return done
    ninja = [words[0], "-C", str(folder), "-f", str(build_file)]
    read: dict[str, list[str]] = {}
    files: list[str] = []
    for line in _ask(ninja, options, "deps"):
        if line.startswith("    "):
            files.append(os.path.normpath(folder / line[4:]))
        elif ": #deps " in line:
            files = read[str(folder / line.partition(": #deps ")[0])] = []
    results = [str(folder / line.rpartition(":")[0]) for line in _ask(ninja, options, "targets")]
    for module in modules:
        module.write_stamp(read, results, began)
    return done
