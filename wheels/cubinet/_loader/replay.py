"""Fills this process's JIT caches from recordings, as `cubinet run` does for a command."""

import atexit
import ctypes
import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubinet import _agent
from cubinet._loader.archives import RECORDING_ENTRY_POINTS, offered_archives
from cubinet._loader.errors import Error
from cubinet._loader.files import COMMAND, StrPath
from cubinet._loader.keys import key_files

_MODES = ("", "strict", "allow-cold", "off")

_replayed: tuple[list[str], bool, list[str]] | None = None


@dataclass(frozen=True)
class Replayed:
    entries: dict[str, int]  # by JIT
    skipped: list[str]


def mode() -> str:
    """The operator's choice, for a program whose arguments they cannot change."""
    value = os.environ.get("CUBINET_REPLAY", "")
    if value not in _MODES:
        raise Error(f"CUBINET_REPLAY is '{value}'. Set it to one of {', '.join(_MODES[1:])}.")
    return value


def is_filled() -> bool:
    """Whether this process runs under a replay. Its variables may come from another node."""
    return os.path.exists(os.environ.get("CUBINET_EVENTS", ""))


def installed_recordings(name: str | None = None) -> list[Path]:
    return offered_archives(RECORDING_ENTRY_POINTS, name)


def _finish(holder: "subprocess.Popen[bytes]", owner: int, strict: bool) -> None:
    if os.getpid() != owner:
        return
    # A line, because forked children keep the pipe open.
    verdict = holder.communicate(b"\n")[0]
    if strict and not json.loads(verdict or b"{}").get("passed"):
        # An exit handler cannot set the status. This has the C library do it, once Python has run
        # its other handlers and closed its files.
        libc = ctypes.CDLL(None)
        libc.__cxa_atexit(libc._exit, ctypes.c_void_p(1), None)


def fill_caches(archives: list[str], strict: bool, keys: Sequence[str] = ()) -> Replayed | None:
    """Returns None if that is turned off, or was done already for this process."""
    global _replayed
    if _replayed not in (None, (archives, strict, [*keys])):
        raise Error("this process has called replay() with other arguments. Give all in one call.")
    if mode() == "off":
        return None
    words = [str(COMMAND), "hold", "--python", sys.executable, *archives]
    words += [f"--trust={key}" for key in keys]
    words += ["--strict"] if strict or mode() == "strict" else []
    words += ["--allow-cold"] if mode() == "allow-cold" else []
    search_path = os.pathsep.join(map(os.path.abspath, sys.path))
    # The holder keeps the caches from eviction and reports misses, until this process ends. In a
    # session of its own, it outlasts the Ctrl-C that ends this one.
    holder = subprocess.Popen(
        words,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"CUBINET_PYTHON": sys.executable, **os.environ, "PYTHONPATH": search_path},
        start_new_session=True,
    )
    assert holder.stdout is not None
    answer = json.loads(
        holder.stdout.readline() or b'{"error": "the cubinet command did not start"}'
    )
    if "environment" not in answer:
        holder.communicate()
        if "error" in answer:
            raise Error(answer["error"])
        return None  # the replay that this process runs under ensures all that was asked for
    holder.wait()  # the holder goes on as an orphan
    # It was given all of sys.path, which other Pythons must not get.
    agent = answer["environment"]["PYTHONPATH"].partition(os.pathsep)[0]
    own = os.environ.get("PYTHONPATH")
    answer["environment"]["PYTHONPATH"] = os.pathsep.join([agent, own] if own else [agent])
    for variable, value in answer["environment"].items():
        if value:
            os.environ[variable] = value
        else:
            os.environ.pop(variable, None)
    _agent.start()
    _replayed = archives, strict, [*keys]
    atexit.register(_finish, holder, os.getpid(), "--strict" in words)
    if "flashinfer" in answer["entries"] and "flashinfer.jit" in sys.modules:
        del answer["entries"]["flashinfer"]
        answer["skipped"].append("skipped flashinfer: it chose its cache when it was imported")
    return Replayed(answer["entries"], answer["skipped"])


def replay(
    *archives: StrPath,
    name: str | None = None,
    strict: bool = False,
    trust: StrPath | Iterable[StrPath] | None = None,
) -> None:
    """Points this process's JITs, and its children's, at caches filled from recordings.

    Call it before the first compile. `name` adds the recordings of that name that installed wheels
    hold; with neither argument, all installed recordings are used. Raises `Error` if no part fits
    this machine. With `strict`, the process exits with status 1 if it has compiled anything.
    `trust` is the path of a public key, or several; recordings then need a signature by one.
    """
    paths = [str(each) if "://" in str(each) else os.path.abspath(each) for each in archives]
    if name is not None or not paths:
        paths += map(str, installed_recordings(name))
    if not paths:
        which = "no recording" if name is None else f"no recording named '{name}'"
        raise Error(f"{which} is installed. Install its wheel, or give the archive's path.")
    if replayed := fill_caches(paths, strict, key_files(trust)):
        for reason in replayed.skipped:
            logging.getLogger("cubinet").warning("cubinet: %s", reason)
