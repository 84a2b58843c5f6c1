"""The names under which version 1 pickled a model's state. They stay here for good."""

from river_ext.linear.migration import Settings, upgrade

Learner = upgrade

__all__ = ["Learner", "Settings"]
