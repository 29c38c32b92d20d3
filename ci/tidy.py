"""Runs clang-tidy on C++ files, with the files of each unity build joined into one.

Most of clang-tidy's time goes on the headers that the files share. They are joined as text, and
not included, because some checks look only at the main file.

Usage: tidy.py BUILD JOBS FILE...
"""

import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CONFIG = Path(__file__).resolve().parents[1] / ".clang-tidy"
# readability-duplicate-include forgets the includes that it has seen when a macro changes.
SEPARATOR = "#define CUBINET_NEXT_FILE\n#undef CUBINET_NEXT_FILE\n"
ANONYMOUS_NAMESPACE = re.compile(r"(?ms)^namespace \{$(.*?)^\}  // namespace$")
FUNCTION = re.compile(r"(?m)^[\w\[][^(=\n]* [*&]*(\w+)\(")


@dataclass
class Unit:
    """One run of clang-tidy."""

    members: list[Path]
    main: Path
    flags: list[str]

    def located(self, line: int) -> str:
        """The member and its own line, for a line of the joined file."""
        for member in self.members:
            length = (member.read_text() + SEPARATOR).count("\n")
            if line <= length:
                break
            line -= length
        return f"{member}:{line}"

    def overloads(self) -> list[str]:
        """A unity build may call the wrong one of two private functions that share a name."""
        owners: dict[str, Path] = {}
        faults = []
        for member in self.members:
            private = "".join(ANONYMOUS_NAMESPACE.findall(member.read_text()))
            for name in sorted(set(FUNCTION.findall(private))):
                if (owner := owners.setdefault(name, member)) != member:
                    faults.append(f"{member}: {owner} has a function '{name}' too. Rename one.")
        return faults

    def check(self) -> bool:
        if faults := self.overloads():
            print(*faults, sep="\n", flush=True)
            return False
        words = ["clang-tidy", "--quiet", f"--config-file={CONFIG}", str(self.main), "--"]
        done = subprocess.run(
            words + self.flags, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        if done.returncode != 0:
            place = re.escape(str(self.main)) + r":(\d+)"
            print(re.sub(place, lambda found: self.located(int(found[1])), done.stdout), flush=True)
        return done.returncode == 0


def units_of(build: Path, files: set[Path]) -> list[Unit]:
    """Each file is in exactly one unit."""
    units = []
    left = set(files)
    flags: dict[Path, list[str]] = {}  # by file, and by folder
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unity = Path(entry["file"]).resolve()
        words = shlex.split(entry["command"])
        flags[unity] = flags[unity.parent] = words[1 : words.index("-o")]
        if unity.parent.name != "Unity":
            continue
        included = re.findall(r'#include "(.*)"', unity.read_text())
        members = [path for name in included if (path := Path(name).resolve()) in left]
        flags |= {Path(name).resolve().parent: flags[unity] for name in included}
        if not members:
            continue
        left -= set(members)
        joined = unity.with_suffix(".joined.cpp")
        joined.write_text("".join(member.read_text() + SEPARATOR for member in members))
        folders = sorted({f"-iquote{member.parent}" for member in members})
        units.append(Unit(members, joined, flags[unity] + folders))
    # A file that this configuration does not compile gets the flags of its neighbours.
    units += [Unit([file], file, flags.get(file) or flags[file.parent]) for file in sorted(left)]
    return sorted(units, key=lambda unit: -unit.main.stat().st_size)


def main() -> None:
    build, jobs, *files = sys.argv[1:]
    units = units_of(Path(build), {Path(file).resolve() for file in files})
    with ThreadPoolExecutor(int(jobs)) as pool:
        sys.exit(not all(list(pool.map(Unit.check, units))))


if __name__ == "__main__":
    main()
