"""One recording at an oci:// address, through ORAS.

It is stored as an image whose only layer is a tar file of the recording, so that a container
runtime can mount it as a volume.
"""

import hashlib
import io
import json
import os
import platform
import tarfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import oras.auth
import oras.provider
import oras.utils

from cubinet._transfer.base import HEAD_BYTES, Refusal, Storage, is_loopback
from cubinet._transfer.web import guard

_OCI = "application/vnd.oci.image"
_MANIFESTS = f"{_OCI}.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class _Client(oras.provider.Registry):  # type: ignore[misc]
    def do_request(self, *args: Any, **options: Any) -> Any:
        # ORAS would keep a token of too small a scope, and try again for minutes.
        self.auth.token = None
        response = super().do_request.__wrapped__(self, *args, **options)
        if response.request.method != "HEAD":
            response.raise_for_status()
        return response


class _Hashed(io.RawIOBase):
    """A stream that takes the digest of all that is read from it."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.hash = stream, hashlib.sha256()

    def read(self, size: int = -1) -> bytes:
        data = bytes(self._stream.read(size))
        self.hash.update(data)
        return data

    def finish(self) -> str:
        while self.read(HEAD_BYTES):
            pass
        return f"sha256:{self.hash.hexdigest()}"


class Image(Storage):
    def __init__(self, address: str) -> None:
        host, _, name = address.removeprefix("oci://").rstrip("/").partition("/")
        if "@" in host or not name:
            raise Refusal("it is not oci://REGISTRY/NAME:TAG. Log in with `docker login`")
        self._repository = f"oci://{host}/{name.partition(':')[0]}"
        self._client = client = _Client(host, insecure=is_loopback(f"//{host}"))
        self._image = client.get_container(f"{host}/{name}" if "." in host or ":" in host else name)
        challenge = guard(client.session).get(f"{client.prefix}://{host}/v2/").headers
        if challenge.get("WWW-Authenticate", "").startswith("Basic"):
            client.auth = oras.auth.get_auth_backend("basic", client.session)
            client.auth.set_basic_auth("", "")
        if chosen := os.environ.get("DOCKER_CONFIG"):
            # ORAS would mix this file with the default one.
            oras.utils.find_docker_config = lambda: f"{chosen}/config.json"
        client.auth.load_configs(self._image)

    def _layer(self) -> str:
        url = f"{self._client.prefix}://{self._image.manifest_url()}"
        manifest = self._client.do_request(url, headers={"Accept": _MANIFESTS}).content
        if self._image.digest not in (None, _Hashed(io.BytesIO(manifest)).finish()):
            raise Refusal("the registry's manifest does not have that digest")
        layers = json.loads(manifest).get("layers", ())
        if len(layers) != 1:
            raise Refusal("it is not an image of one layer. Make one with `cubinet push`")
        return str(layers[0]["digest"])

    def read(self, name: str) -> Iterable[bytes]:
        digest = self._layer()
        with self._client.get_blob(self._image, digest, stream=True) as response:
            layer = _Hashed(response.raw)
            with tarfile.open(fileobj=layer, mode="r|*") as files:
                found = (each for each in files if each.isfile() and each.name.endswith(".cubinet"))
                member = next(found, None)
                if not (file := member and files.extractfile(member)):
                    raise Refusal("the image holds no recording. Make one with `cubinet push`")
                yield from iter(lambda: file.read(HEAD_BYTES), b"")
            if layer.finish() != digest:
                raise Refusal("its layer does not match its digest. Push it again")

    def _upload(self, path: Path, media_type: str) -> dict[str, Any]:
        with path.open("rb") as file:
            digest = _Hashed(file).finish()
        blob = {"mediaType": media_type, "digest": digest, "size": path.stat().st_size}
        self._client.upload_blob(str(path), self._image, blob)
        return blob

    def put(self, names: Sequence[str], folder: Path) -> list[str]:
        if self._image.digest:
            raise Refusal("a push needs a tag, and not a digest")
        recording = folder / names[0]
        member = tarfile.TarInfo(recording.name)
        member.size = recording.stat().st_size
        with tarfile.open(folder / "layer", "w") as files, recording.open("rb") as file:
            files.addfile(member, file)
        layer = self._upload(folder / "layer", f"{_OCI}.layer.v1.tar")
        settings = {
            "architecture": _ARCHITECTURES[platform.machine()],
            "os": "linux",
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        }
        (folder / "config").write_text(json.dumps(settings))
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_OCI}.manifest.v1+json",
            "config": self._upload(folder / "config", f"{_OCI}.config.v1+json"),
            "layers": [layer],
        }
        sent = self._client.upload_manifest(manifest, self._image).request.body
        return [f"{self._repository}@{_Hashed(io.BytesIO(sent)).finish()}"]


connect = Image
