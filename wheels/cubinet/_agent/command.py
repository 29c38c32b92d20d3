"""What the agent and the `cubinet` command tell each other.

The command writes its settings to a file in CUBINET_TOOLS. The agent appends events to the file in
CUBINET_EVENTS, in the form that packager/record/events.hpp describes.
"""

from __future__ import annotations

import os


class Settings:
    def __init__(self, tools: str) -> None:
        # For each package: the folder in which cubinet found it, and the variables of the caches
        # that were filled on that assumption.
        self.packages: dict[str, tuple[str, list[str]]] = {}
        # Whether a script stands in for a compiler that the recording machine had.
        self.lacks_compiler = False
        self.is_recording = False
        self.explains = False
        try:
            with open(f"{tools}/settings", "rb") as file:
                lines = [os.fsdecode(line).split("\t") for line in file.read().splitlines()]
        except OSError:  # the variables came from another machine
            return
        for kind, *fields in lines:
            if kind == "package":
                self.packages[fields[0]] = fields[1], fields[2:]
            self.lacks_compiler |= kind == "lacks"
            self.is_recording |= kind == "record"
            self.explains |= kind == "explain"


_settings: dict[str, Settings] = {}


def settings() -> Settings:
    tools = os.environ.get("CUBINET_TOOLS", os.devnull)
    if tools not in _settings:
        _settings[tools] = Settings(tools)
    return _settings[tools]


def cache_root() -> str:
    return os.environ.get("CUBINET_CACHES", os.devnull)


def jit_of(path: str) -> str:
    """The JIT in whose cache a path lies, or nothing if no recording would keep it."""
    root = cache_root() + "/"
    jit = path[len(root) :].partition("/")[0] if path.startswith(root) else ""
    return "" if jit.startswith("cubinet-") else jit


def report(*fields: str) -> None:
    line = "\t".join(field.replace("\t", " ").replace("\n", " ") for field in fields) + "\n"
    try:
        with open(os.open(os.environ["CUBINET_EVENTS"], os.O_WRONLY | os.O_APPEND), "wb", 0) as log:
            log.write(os.fsencode(line))
    except (KeyError, OSError):  # the command has ended, and this process has outlived it
        return
