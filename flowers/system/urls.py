"""Addresses of data on a server."""

import re

_URL = re.compile(r"(?i)(https?|s3|gs|gcs)://")
_PASSWORD = re.compile(r"(?i)(https?://)[^/@\s]*@")
_QUERY = re.compile(r"(?i)(https?://[^?\s]*\?)[^\s'\",\]]+")


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def without_secrets(text: str) -> str:
    """For messages and reports. A link may hold a password, or a key after its question mark."""
    return _QUERY.sub(r"\1...", _PASSWORD.sub(r"\1", text))
