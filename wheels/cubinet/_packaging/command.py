"""The `cubinet-wheel` command: packs an archive as a wheel that holds nothing but data."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from cubinet._loader.archives import ENTRY_POINTS, RECORDING_ENTRY_POINTS, report
from cubinet._loader.errors import Error
from cubinet._loader.files import COMMAND
from cubinet._loader.keys import SECRET_KEY_PREFIX
from cubinet._packaging.metadata import Description, Metadata, parse_url
from cubinet._packaging.wheel import KernelWheel

_PYPI_LIMIT = 100 << 20


def _warn(message: str) -> None:
    print(f"cubinet-wheel: warning: {message}", file=sys.stderr)


def _size(text: str) -> int:
    """As the command reads sizes."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", text.lower())
    size = int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " ")) if found else 0
    if size == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a size. Write, for example, 100M.")
    return size


def _describe(given: argparse.Namespace, listing: dict[str, Any]) -> KernelWheel:
    is_recording = "parts" in listing
    kind = "Recorded JIT caches" if is_recording else "Precompiled CUDA kernels"
    summary = (given.summary or f"{kind}, as a cubinet archive").strip()
    metadata = Metadata(
        given.name or f"{listing['name']}-{'recording' if is_recording else 'kernels'}",
        given.version or listing["version"] or "0",
        summary,
        Description.read(given.description) if given.description else Description(f"{summary}\n"),
        tuple(map(parse_url, given.url)),
        # The plug-in that replays a recording is cubinet's.
        (*(["cubinet"] if is_recording else []), *(each.strip() for each in given.requires)),
        tuple(given.license),
    )
    groups = (ENTRY_POINTS, RECORDING_ENTRY_POINTS) if is_recording else (ENTRY_POINTS,)
    return KernelWheel(metadata, listing["name"], groups, given.lock)


def _archives(
    given: argparse.Namespace, listing: dict[str, Any], scratch: Path
) -> Iterator[tuple[str, Path]]:
    """The archive for each wheel, and what that wheel adds to the name."""
    if not given.split:
        yield "", given.archive
        return
    for target in sorted({artifact["target"] for artifact in listing["artifacts"]}):
        part = scratch / f"{target}.cubinet"
        report("filter", given.archive, "--targets", target, "-o", str(part))
        yield f"-{target.replace('_', '')}", part


def _key(given: argparse.Namespace) -> str | None:
    """The secret key's text, read once, since its file may be a pipe."""
    if given.key is not None:
        return str(given.key.read_text(encoding="utf-8", errors="replace"))
    if given.key_env is not None and not os.environ.get(given.key_env):
        raise Error(
            f"the variable '{given.key_env}' is not set. Export it, with a .key file's text."
        )
    return None if given.key_env is None else os.environ[given.key_env]


def _sign(archive: Path, key: str, signed: Path) -> Path:
    try:
        report("sign", archive, "--key=/dev/stdin", f"--output={signed}", stdin=key)
    except Error as error:
        raise Error(str(error).replace("/dev/stdin", "the key's file or variable")) from None
    return signed


def _place(wheels: list[Path], given: argparse.Namespace) -> None:
    """The command decides what an output may replace, writes it, and prints its path."""
    read = given.archive, *given.license, given.description, given.lock, given.key
    inputs = [f"--input={path}" for path in read if path is not None]
    options = [f"--output={given.output}", *inputs, *(["--force"] if given.force else [])]
    words = [str(COMMAND), "place-wheels", *options, *map(str, wheels)]
    # It inherits every descriptor, since an output may be a link to one.
    done = subprocess.run(words, stderr=subprocess.PIPE, close_fds=False)
    if done.returncode != 0:
        raise Error(os.fsdecode(done.stderr).strip().removeprefix("cubinet: "))


def _pack(given: argparse.Namespace) -> None:
    if given.key is not None or given.key_env is not None:
        # As with `cubinet sign`, an archive needs no signature in order to get one.
        os.environ.pop("CUBINET_TRUST", None)
    listing = report("ls", given.archive)
    report("verify", given.archive)
    if listing["size"] != given.archive.stat().st_size:
        raise Error(f"{given.archive} continues in .part files. Join them with cat, and give that.")
    if "parts" in listing and given.split:
        raise Error("a recording has no targets to split by. Leave out --split.")
    if "parts" in listing and given.lock:
        raise Error("a recording has no lock. Leave out --lock.")
    whole, key = _describe(given, listing), _key(given)
    if given.split and "signed_by" in listing and key is None:
        _warn(f"--split drops the signature of {given.archive}. Give --key to sign the parts.")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).absolute()
        wheels: list[Path] = []
        for suffix, archive in _archives(given, listing, scratch):
            if key is not None:
                archive = _sign(archive, key, scratch / f"signed{suffix}.cubinet")
            if given.lock is not None:
                report("verify", archive, f"--lock={given.lock}")
            named = replace(whole.metadata, name=whole.metadata.name + suffix)
            wheels += replace(whole, metadata=named).write(archive, scratch, given.max_size)
        for wheel in wheels:
            if given.max_size is None and wheel.stat().st_size > _PYPI_LIMIT:
                _warn(f"{wheel.name} is over PyPI's usual limit. --max-size 100M splits it.")
        _place(wheels, given)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("cubinet-wheel", description="Pack an archive as a wheel.")
    add = parser.add_argument
    add("archive", type=Path)
    add("-o", "--output", type=Path, required=True, metavar="FOLDER")
    add("--name", help="default: the kernel set's, with -kernels or -recording added")
    add("--version", help="default: the archive's")
    add("--summary", metavar="TEXT", help="one line about the wheel")
    add("--description", type=Path, metavar="FILE", help="its page on an index: .md, .rst or text")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--url", metavar="LABEL=URL", help="a link for that page; may be repeated", **repeated)
    add("--requires", metavar="REQUIREMENT", help="as for pip; may be repeated", **repeated)
    add("--license", type=Path, metavar="FILE", help="one to include; may be repeated", **repeated)
    add("--lock", type=Path, metavar="FILE", help="the archive's lock, for KernelSet to use")
    add("--split", action="store_true", help="one wheel for each target, such as NAME-sm90a")
    add("--max-size", type=_size, metavar="SIZE", help="split a larger wheel into parts")
    add("--force", action="store_true", help="replace a file that is not an earlier kernel wheel")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--key", type=Path, metavar="FILE", help="sign each archive with this secret key")
    add("--key-env", metavar="VARIABLE", help="or with the one in the variable of this name")
    return parser


def main() -> None:
    try:
        # Errors quote arguments, and a CI job keeps them in its log.
        if any(SECRET_KEY_PREFIX in word for word in sys.argv):
            raise Error("an argument holds a secret key. Give --key FILE or --key-env VARIABLE.")
        _pack(_parser().parse_args())
    except (Error, OSError) as error:
        sys.exit(f"cubinet-wheel: {error}")


if __name__ == "__main__":
    main()
