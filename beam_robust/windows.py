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


def one_copy(elements: beam.PCollection, name: str) -> beam.PCollection:
    windows = elements.windowing.windowfn
    if type(windows) in _SINGLE_WINDOW or windows.is_merging():
        return elements
    keep = beam.FlatMap(keep_one_copy, windows).with_output_types(elements.element_type or Any)
    return elements | f"KeepOneCopyOf{name}" >> keep


def in_global_window(elements: beam.PCollection, name: str) -> beam.PCollection:
    """With every copy that its windows held."""
    if elements.windowing.is_default():
        return elements
    return elements | f"Rewindow{name}" >> beam.WindowInto(GlobalWindows())


def unwindowed(elements: beam.PCollection, name: str) -> beam.PCollection:
    """State is kept by key and window, so any other window would restart the models."""
    return in_global_window(one_copy(elements, name), name)
