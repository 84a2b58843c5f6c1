"""Remember two answers that Beam works out a thousand times for each pipeline.

They are half the time of a small run. Tests that start a process of their own go without.
"""

import functools
import types

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms import core

_arguments, _view_as = core.get_function_args_defaults, PipelineOptions.view_as
_views = {}


@functools.cache
def _method_arguments(function):
    return _arguments(types.MethodType(function, object()))


def arguments(function):
    if isinstance(function, types.MethodType) and isinstance(function.__func__, types.FunctionType):
        return tuple(map(list, _method_arguments(function.__func__)))
    return _arguments(function)


def view_as(options, kind):
    """Flags are parsed again only while the options lack a value that this view shows."""
    key = kind, *options._flags
    if (
        key in _views
        and vars(_views[key]["_visible_options"]).keys() <= options._all_options.keys()
    ):
        view = object.__new__(kind)
        vars(view).update(_views[key], _all_options=options._all_options)
    else:
        view = _view_as(options, kind)
        _views[key] = vars(view) | {"_all_options": None}
    return view


def install():
    core.get_function_args_defaults, PipelineOptions.view_as = arguments, view_as
