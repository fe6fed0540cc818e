"""Puts our locations and storage options into pylance's words."""

import os
import re
from urllib.parse import unquote

from .._engine import ArgumentError

_SPELLINGS = {
    "aws_endpoint": ("endpoint", "endpoint_url", "endpoint_override"),
    "aws_region": ("region", "region_name", "default_region"),
    "aws_access_key_id": ("access_key_id", "access_key", "key"),
    "aws_secret_access_key": ("secret_access_key", "secret_key", "secret"),
    "aws_session_token": ("session_token", "token"),
    "aws_skip_signature": ("anonymous", "anon", "skip_signature"),
    "aws_request_payer": ("requester_pays", "request_payer"),
    "path_style": ("path_style", "force_path_style"),
}
_THEIRS = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_ONLY_BY_VARIABLE = {"profile": "AWS_PROFILE", "profile_name": "AWS_PROFILE", "ca_bundle": "SSL_CERT_FILE"}
_SECRET = re.compile(r"^(?!(?:az|abfss?)://[\w-]+@)[^/]*(?::|//)/*[^/]*(?::[^@]*)?@|[?&][\w-]+=")


def locate(source: str) -> str:
    """A path becomes absolute, so that it keeps its meaning in another process."""
    if _SECRET.search(source) and not os.path.exists(source):
        raise ArgumentError("a Lance address has a login or a query string: give its secrets as storage options")
    scheme, is_url, rest = source.partition("://")
    if not is_url:
        return os.path.abspath(os.path.expanduser(source))
    scheme = scheme.lower()
    if scheme == "file":
        path = rest.removeprefix("localhost")
        return os.path.abspath(path if os.path.exists(path) else unquote(path))
    if scheme in ("http", "https"):
        raise ArgumentError("Lance cannot be read over HTTP, which has no listing: name a path or a bucket")
    return f"{'s3' if scheme == 's3a' else scheme}://{rest.rstrip('/')}"


def storage_options(uri: str, given: dict[str, str]) -> dict[str, str]:
    """Options that are not ours, and those of other stores than S3, go to pylance as they are."""
    given = {key: value for key, value in given.items() if key != "outage_timeout"}  # pylance has its own retries
    if not uri.startswith("s3://"):
        return given
    options = {}
    for key, value in given.items():
        name = key.lower().removeprefix("aws_")
        if value and name in _ONLY_BY_VARIABLE:
            raise ArgumentError(f"{uri}: pylance has no storage option {key!r}: set {_ONLY_BY_VARIABLE[name]}")
        if value:
            options[_THEIRS.get(name, key)] = value
    env = os.environ
    if endpoint := options.get("aws_endpoint") or env.get("AWS_ENDPOINT_URL_S3") or env.get("AWS_ENDPOINT_URL"):
        options["aws_endpoint"] = endpoint if "://" in endpoint else f"https://{endpoint}"
        options.setdefault("allow_http", str(endpoint.startswith("http://")).lower())
        options.setdefault("aws_region", env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION") or "us-east-1")
    if "path_style" in options:
        by_path = options.pop("path_style").lower() in ("true", "t", "1")
        options["aws_virtual_hosted_style_request"] = str(not by_path).lower()
    return options
