"""The `flowers` command, with a module for each of its commands."""

from flowers.cli.main import main

__all__ = ["main"]
