"""Says why a transfer failed. The libraries' own messages may quote a key or a signed address."""

import re

from cubinet._transfer.base import Refusal

_REASONS = {
    r"certificate|SSLError": "its certificate is not trusted. Name your CA's file in SSL_CERT_FILE",
    r"NoSuchBucket": "there is no such bucket. Check the address",
    r"without LOCATION|PermanentRedirect": "the bucket is in another region. Set AWS_REGION",
    r"\b40[13] (Client|Forbidden|Unauthorized)|PermissionDenied|request for authentication": (
        "access is denied. Check the credentials, and what they may do"
    ),
    r"\b404 (Client|Not Found)|NotFound": "there is nothing at that address. Check it",
    r"\b5\d\d (Server|[A-Z][a-z]+ [A-Z])": "the server has failed. Try again later",
    r"timed? ?out": "the server does not answer. Try again later",
    r"IncompleteRead|ChunkedEncoding|body|end of (file|data)": "the download was cut short",
    r"connect|dns error|error sending": "the server cannot be reached. Check the address",
    r"No space left": "the disk is full. Free some space",
}


def reason_for(error: Exception) -> str:
    if isinstance(error, Refusal):
        return str(error)
    if isinstance(error, ImportError):
        return f"Python lacks {error.name}. Install 'cubinet[fleet]'"
    text = f"{type(error).__name__}: {error}"
    known = (why for pattern, why in _REASONS.items() if re.search(pattern, text, re.IGNORECASE))
    return next(known, f"the transfer has failed with {type(error).__name__}. Check the address")
