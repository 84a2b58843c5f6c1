"""The report of a run: one HTML page that opens offline.

DuckDB reduces a folder's tables to a bounded amount of data, an escaping template lays it out, and
plotly.js, which is part of the page, draws it.
"""

from .making import make_report
from .page import Report
from .tables import feature_column

__all__ = ["Report", "feature_column", "make_report"]
