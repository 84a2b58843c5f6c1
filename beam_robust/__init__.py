"""Beam transforms for fleets of robust online models, and for clustering with outliers."""

import lazy_loader

# Each name loads on first use, so that `beam-robust --help` does not wait for Beam's import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
