"""Online linear models and k-means that bad data cannot break, in river's style."""

import lazy_loader

# Each name loads on first use, so that a short-lived process pays only for what it runs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
