"""Leaving sliding windows without duplicating rows."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import WindowFn


class KeepOneCopyFn(beam.DoFn):
    """Sliding windows hold copies of a row. This keeps the one in the window that ends first."""

    def __init__(self, windows: WindowFn) -> None:
        self._windows = windows

    def process(
        self,
        element: Any,
        timestamp: Any = beam.DoFn.TimestampParam,
        window: Any = beam.DoFn.WindowParam,
    ) -> Iterator[Any]:
        holding = list(self._windows.assign(WindowFn.AssignContext(timestamp, element, window)))
        if window not in holding or window.end == min(other.end for other in holding):
            yield element
