"""One recording at an https:// address, through Requests."""

import os
from collections.abc import Iterable
from typing import Any

import requests

from cubinet._transfer.base import (
    HEAD_BYTES,
    SILENCE_SECONDS,
    Refusal,
    Storage,
    is_exposed,
)


class GuardedAdapter(requests.adapters.HTTPAdapter):  # type: ignore[misc]
    """It sees every request, also those that follow a redirect."""

    def send(self, request: Any, **options: Any) -> Any:
        if is_exposed(request.url):
            raise Refusal("plain HTTP is only for loopback. Use https")
        options["timeout"] = SILENCE_SECONDS if request.method in ("GET", "HEAD") else None
        options["verify"] = os.environ.get("SSL_CERT_FILE") or options["verify"]
        return super().send(request, **options)


def guard(session: Any) -> Any:
    for scheme in "http://", "https://":
        session.mount(scheme, GuardedAdapter(max_retries=1))
    return session


class WebFile(Storage):
    def __init__(self, address: str) -> None:
        self._address = address

    def read(self, name: str) -> Iterable[bytes]:
        with guard(requests.Session()).get(self._address, stream=True) as response:
            response.raise_for_status()
            yield from response.iter_content(HEAD_BYTES)


connect = WebFile
