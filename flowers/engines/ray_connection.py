"""Joins or starts a Ray cluster, with its reporting turned off."""

import logging
import os
from contextlib import AbstractContextManager, nullcontext

from flowers.errors import FlowersError

_LOOPBACK = ("127.", "localhost")


def connect(address: str | None) -> dict[str, float]:
    """Join a cluster, or without an address start Ray on this machine. Returns its resources."""
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local" or address.startswith(_LOOPBACK):
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On any system: use only loopback.
    try:
        import ray
    except ModuleNotFoundError as error:
        raise FlowersError(
            'Ray isn\'t installed. In the clone, run: pip install ".[ray]"'
        ) from error
    if not ray.is_initialized():
        try:
            with _without_api_server() if address == "local" else nullcontext():
                ray.init(address, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise FlowersError(
                f"Can't reach a Ray cluster at {address}. Start one with `ray start --head`, "
                "or check the address."
            ) from error
    return ray.cluster_resources()


def _without_api_server() -> AbstractContextManager[object]:
    """A private API, for which pyproject.toml bounds Ray's version.

    The server asks the cloud metadata addresses where it is, even with statistics and the
    dashboard off, and has no switch. Nothing here needs it.
    """
    from unittest import mock

    return mock.patch("ray._private.node.Node.start_api_server")
