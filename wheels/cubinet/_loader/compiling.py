"""Builds a variant that no archive holds, at the moment that a program asks for it."""

import argparse
import fcntl
import logging
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote_to_bytes

from cubinet._loader.errors import Error
from cubinet._loader.files import COMMAND, StrPath


def _lock_options(options: list[str]) -> list[str]:
    """Those options of `cubinet build` that `cubinet lock` takes too."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-I", "--include-dir", action="append", default=[])
    parser.add_argument("--external-include-dir", action="append", default=[])
    parser.add_argument("-D", "--define", action="append", default=[])
    try:
        known = vars(parser.parse_known_args(options)[0])
    except argparse.ArgumentError as error:
        raise ValueError(f"build_options: {error}") from None
    return [f"--{name.replace('_', '-')}={value}" for name in known for value in known[name]]


class MissHandler:
    """The compile cache keeps what this builds, so it has no files of its own."""

    def __init__(self, manifest: StrPath, options: Iterable[StrPath]) -> None:
        if isinstance(options, str):
            raise TypeError("build_options is a str; give a list of words")
        self._manifest = os.path.abspath(manifest)
        self._folder = os.getcwd()  # which relative paths among the options start from
        self._options = [os.fspath(option) for option in options]
        words = "--cover-external", "-o", "/dev/stdout", *_lock_options(self._options)
        self.lock = self._run("lock", self._manifest, *words)
        self._set = unquote_to_bytes(self.lock.splitlines()[1].split()[1])
        self._call = threading.local()

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Goes around cubinet_find, since no exception can pass through the loader."""
        call = self._call
        call.folder = call.failure = None
        try:
            yield
        except Error as error:
            if isinstance(call.failure, Error | OSError):
                raise Error(f"{error}\nIt could not be compiled either: {call.failure}") from None
            raise call.failure or error from None
        finally:
            if call.folder is not None:
                call.folder.cleanup()

    def __call__(
        self, name: bytes, implementation: bytes | None, params: Iterable[tuple[str, str]]
    ) -> Path | None:
        """The loader's miss handler. It gives an archive that holds the variant, if it can."""
        call = self._call
        try:
            call.folder = tempfile.TemporaryDirectory(prefix="cubinet-miss-")
            settings = [os.fsencode(f"{key}={value}") for key, value in params]
            return self._build([name, implementation or b"", *settings], Path(call.folder.name))
        except BaseException as failure:
            call.failure = failure
            return None

    def _build(self, request: list[bytes], folder: Path) -> Path:
        fields = [re.sub(rb"[\0-\x1f]", b"?", field) for field in [b"missed", self._set, *request]]
        usage, archive = folder / "usage", folder / "compiled.cubinet"
        usage.write_bytes(b"\t".join(fields) + b"\n")
        logging.getLogger("cubinet").info("cubinet: building %s", os.fsdecode(b" ".join(request)))
        # Ranks take turns, so the first compiles and the others find its work in the cache. Where
        # the file system has no such locks, each may compile.
        with open(self._manifest, "rb") as turn:
            with suppress(OSError):
                fcntl.flock(turn, fcntl.LOCK_EX)
            self._run(
                "build",
                self._manifest,
                "--usage",
                usage,
                "--targets",
                "native",
                "-o",
                archive,
                *self._options,
            )
            with suppress(OSError):
                fcntl.flock(turn, fcntl.LOCK_UN)  # Closing would not do, if the process has forked.
        return archive

    def _run(self, *words: StrPath) -> bytes:
        done = subprocess.run(
            [COMMAND, *words], cwd=self._folder, stdin=subprocess.DEVNULL, capture_output=True
        )
        if done.returncode != 0:
            raise Error(os.fsdecode(done.stderr).strip().removeprefix("cubinet: "))
        return done.stdout
