"""Moving elements to the global window, each once."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import FixedWindows, GlobalWindows, Sessions, WindowFn

_SINGLE_WINDOW = (GlobalWindows, FixedWindows, Sessions)


def keep_one_copy(
    element: Any,
    windows: WindowFn,
    timestamp: Any = beam.DoFn.TimestampParam,
    window: Any = beam.DoFn.WindowParam,
) -> Iterator[Any]:
    """Sliding windows hold copies of a row. This keeps the one in the window that ends first."""
    holding = list(windows.assign(WindowFn.AssignContext(timestamp, element, window)))
    if window not in holding or window.end == min(other.end for other in holding):
        yield element


def in_global_window(elements: beam.PCollection, name: str) -> beam.PCollection:
    """State is kept by key and window, so any other window would restart the models."""
    if elements.windowing.is_default():
        return elements
    windows = elements.windowing.windowfn
    if type(windows) not in _SINGLE_WINDOW and not windows.is_merging():
        elements |= f"KeepOneCopyOf{name}" >> beam.FlatMap(keep_one_copy, windows)
    return elements | f"Rewindow{name}" >> beam.WindowInto(GlobalWindows())
