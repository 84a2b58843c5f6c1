"""One online model for each key, learned in event-time order."""

from .dofn import LearnPerKeyFn
from .records import Fleet, Late, Outlier, Prediction
from .transform import LearnPerKey

__all__ = ["Fleet", "Late", "LearnPerKey", "LearnPerKeyFn", "Outlier", "Prediction"]
