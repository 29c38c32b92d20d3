"""An s3:// prefix or object. botocore finds the credentials, and obstore makes the requests."""

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import Any

import botocore.session
import obstore.exceptions
from obstore.store import S3Store

from cubinet._transfer.base import (
    HEAD_BYTES,
    SILENCE_SECONDS,
    Refusal,
    Storage,
    is_exposed,
    save,
)

_AT_ONCE = 16


def _open_store(bucket: str) -> Any:
    session = botocore.session.get_session()
    profile = session.get_scoped_config()
    endpoint = (
        os.environ.get("AWS_ENDPOINT_URL_S3")
        or os.environ.get("AWS_ENDPOINT_URL")
        or profile.get("endpoint_url")
    )
    if endpoint and is_exposed(endpoint) and os.environ.get("AWS_ALLOW_HTTP") != "true":
        raise Refusal("its endpoint has plain HTTP. Use https, or set AWS_ALLOW_HTTP=true")
    region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    settings = {"endpoint": endpoint, "region": region, "skip_signature": "true"}
    if credentials := session.get_credentials():
        keys = credentials.get_frozen_credentials()
        settings |= {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "session_token": keys.token,
            "skip_signature": "false",
        }
    # obstore would read these too, in its own way.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    silence = timedelta(seconds=SILENCE_SECONDS)
    return S3Store(
        bucket,
        config={name: value for name, value in settings.items() if value},
        client_options={
            "allow_http": True,
            "connect_timeout": silence,
            "read_timeout": silence,
            "timeout": timedelta(days=1),
        },
        retry_config={"max_retries": 3, "retry_timeout": silence},
    )


def _each(work: Callable[[str], Any], names: Iterable[str]) -> list[Any]:
    """A failure does not stop the rest."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        jobs = [pool.submit(work, name) for name in names]
    return [job.result() for job in jobs]


class Bucket(Storage):
    def __init__(self, address: str) -> None:
        bucket, _, path = address.removeprefix("s3://").rstrip("/").partition("/")
        self._store = _open_store(bucket)
        self._object = path if path.endswith(".cubinet") else ""
        self._prefix = path + "/" if path else ""

    def _key(self, name: str) -> str:
        return self._object or self._prefix + name

    def _name(self, key: str) -> str:
        return key.removeprefix(self._prefix)

    def read(self, name: str) -> Iterable[bytes]:
        return map(bytes, self._store.get(self._key(name)).stream(HEAD_BYTES))

    def _list_folder(self, folder: str) -> Sequence[str]:
        return [self._name(each["path"]) for each in self._store.list(folder).collect()]

    def list(self, requirements: Sequence[str], heads: Path) -> Sequence[str]:
        if self._object:
            return super().list(requirements, heads)
        top = self._store.list_with_delimiter(self._prefix or None)
        names = [self._name(each["path"]) for each in top["objects"]]
        names = [name for name in names if name.endswith(".cubinet") and name.isprintable()]
        # With no head, the command asks for the whole file, and so learns what is wrong with it.
        with contextlib.suppress(obstore.exceptions.BaseError):
            _each(lambda name: save(self.read(name), heads / name, HEAD_BYTES), names)
        folders = [
            folder
            for folder in top["common_prefixes"]
            if folder[-17:-16] == "-" and ("*" in requirements or folder[-16:] in requirements)
        ]
        return names + [name for listed in _each(self._list_folder, folders) for name in listed]

    def get(self, names: Sequence[str], folder: Path) -> None:
        _each(lambda name: save(self.read(name), folder / name), names)

    def put(self, names: Sequence[str], folder: Path) -> None:
        def move(name: str) -> None:
            # Another command on this machine may have sent it already.
            with contextlib.ExitStack() as opened:
                try:
                    file = opened.enter_context((folder / name).open("rb"))
                except FileNotFoundError:
                    return
                self._store.put(self._key(name), file)
            (folder / name).unlink(missing_ok=True)

        _each(move, names)


connect = Bucket
