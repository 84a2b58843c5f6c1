"""k-means with outliers."""

import lazy_loader

# The rolling clusterer imports river, which a process that only fits need not wait for.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
