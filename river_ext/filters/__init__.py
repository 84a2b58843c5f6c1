"""Filters that decide from a round's size alone whether it may be learned."""

from river_ext.filters.quantile import GradientQuantileFilter
from river_ext.filters.top_k import TopKFilter

__all__ = ["GradientQuantileFilter", "TopKFilter"]
