"""Writes an archive as a wheel or, over a size limit, as a wheel and the parts that it requires."""

import base64
import hashlib
import io
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from cubinet._loader.archives import LOCK_NAME, entry_name
from cubinet._loader.errors import Error
from cubinet._packaging.metadata import Description, Metadata

_MAX_PARTS = 100
# RECORD states a file's size, so a wheel's other bytes grow a little with its share of the archive.
_SLACK = 20


@dataclass(frozen=True)
class KernelWheel:
    metadata: Metadata
    kernel_set: str
    groups: tuple[str, ...]  # of entry points
    lock: Path | None = None

    def write(self, archive: Path, folder: Path, limit: int | None) -> list[Path]:
        """The first wheel is the one to install."""
        shares = self._shares(archive.stat().st_size, limit)
        wheels = []
        with archive.open("rb") as source:
            for number, share in enumerate(shares, 1):
                metadata = self._metadata(number, len(shares))
                wheels.append(folder / f"{metadata.stem}-py3-none-any.whl")
                with wheels[-1].open("wb") as file:
                    self._write_part(file, metadata, number, source.read(share))
        return wheels

    def _shares(self, size: int, limit: int | None) -> list[int]:
        """How many of the archive's bytes each part can take."""
        if limit is None:
            return [size]
        for count in range(size // limit + 1, _MAX_PARTS + 1):
            shares = [limit - self._overhead(number, count) for number in range(1, count + 1)]
            if min(shares) <= 0:
                break
            if sum(shares) >= size:
                return shares
        raise Error(
            f"{self.metadata.name} does not fit in {_MAX_PARTS} wheels of {limit} bytes. "
            "Give a larger --max-size."
        )

    def _overhead(self, number: int, count: int) -> int:
        empty = io.BytesIO()
        self._write_part(empty, self._metadata(number, count), number, b"")
        return empty.tell() + _SLACK

    def _metadata(self, number: int, count: int) -> Metadata:
        whole = self.metadata
        if number == 1:
            others = (f"{whole.name}-part{each}=={whole.version}" for each in range(2, count + 1))
            return replace(whole, requirements=(*whole.requirements, *others))
        return replace(
            whole,
            name=f"{whole.name}-part{number}",
            summary=f"Part {number} of {whole.name}",
            description=Description(f"Install `{whole.name}`, which requires this wheel.\n"),
            requirements=(),
        )

    def _write_part(self, file: BinaryIO, metadata: Metadata, number: int, share: bytes) -> None:
        # The prefix keeps the folder from shadowing, or joining, a package of the project's name.
        # All parts install into it, and there the loader reads their files as one archive.
        package = f"_cubinet_{self.metadata.identifier}"
        if number > 1:
            _write_zip(file, metadata, {f"{package}/kernels.cubinet.part{number}": share})
            return
        files = {f"{package}/kernels.cubinet": share}
        if self.lock is not None:
            files[f"{package}/{LOCK_NAME}"] = self.lock.read_bytes()
        entry = f"{entry_name(self.kernel_set)} = {package}"
        entry_points = "".join(f"[{group}]\n{entry}\n" for group in self.groups)
        files[f"{metadata.stem}.dist-info/entry_points.txt"] = entry_points.encode()
        _write_zip(file, metadata, files)


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def _write_zip(file: BinaryIO, metadata: Metadata, own: dict[str, bytes]) -> None:
    """The bytes depend on the inputs alone: a ZipInfo's default date is fixed."""
    info = f"{metadata.stem}.dist-info"
    licenses = metadata.license_files().items()
    files = own | {f"{info}/licenses/{name}": path.read_bytes() for name, path in licenses}
    files[f"{info}/METADATA"] = metadata.text().encode()
    files[f"{info}/WHEEL"] = (
        b"Wheel-Version: 1.0\nGenerator: cubinet\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    record = "".join(f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(file, "w") as wheel:
        for name, data in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            wheel.writestr(member, data)
