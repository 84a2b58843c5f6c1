"""What the other keys of a group read: `panel` is the kernel, and `model` the interface."""

from river_ext.peers.model import BEYOND, FEATURE, HALF_LIFE, Peers

__all__ = ["BEYOND", "FEATURE", "HALF_LIFE", "Peers"]
