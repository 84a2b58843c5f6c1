"""The `beam-robust` command."""

from beam_robust.cli.commands import main

__all__ = ["main"]
