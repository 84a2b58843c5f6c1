"""A detector for a machine's many channels, which predicts each from the others."""

from river_ext.channels.detector import RobustChannels

__all__ = ["RobustChannels"]
