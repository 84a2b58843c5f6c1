"""What was released keeps working. Additions pass; `golden/api_v1.json` never changes."""

import importlib
import inspect
import json
from pathlib import Path

import click
import pytest
from river import linear_model

import river_ext
from beam_robust.cli import main

RELEASED = json.loads((Path(__file__).parent / "golden" / "api_v1.json").read_text())
POINTS = [[i % 2 * 10 + i / 100, i % 3] for i in range(60)]

# Records that only the transforms make have gained fields, as CHANGELOG.md says.
MADE_FOR_USERS = {
    "Fleet": ["incidents", "open_alerts", "forecasts"],
    "Late": ["status", "score", "feature"],
}

_FLEET = {"target": "y", "features": ["x"]}
_BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
_ANY_NUMBER = ("VAR_POSITIONAL", "VAR_KEYWORD")

# Attributes are looked up on an instance, so that one may become a property.
INSTANCES = {
    "FilteredClassifier": lambda make: make(linear_model.LogisticRegression()),
    "FilteredGradientDescent": lambda make: make(2, 1.0, river_ext.TopKFilter(1)),
    "FilteredRegressor": lambda make: make(linear_model.LinearRegression()),
    "GradientQuantileFilter": lambda make: make(0.9),
    "KMeansWithOutliers": lambda make: make(2, 1).fit(POINTS),
    "TopKFilter": lambda make: make(1),
    "Verdicts": lambda _: river_ext.RobustLinearRegression().observe_many([[1.0]], [1.0]),
    "ClusterWithOutliers": lambda make: make(2, features=["x"]),
    "ClusterWithOutliersFn": lambda make: make(2, features=["x"]),
    "ClusterWithOutliersPerKey": lambda make: make(2, features=["x"]),
    "LearnPerKey": lambda make: make(river_ext.RobustLinearRegression(), **_FLEET),
    "LearnPerKeyFn": lambda make: make(river_ext.RobustLinearRegression(), **_FLEET),
    "ReadJsonFromKafka": lambda make: make("localhost:9092", "rows"),
    "ReadJsonFromPubSub": lambda make: make("projects/wind-farm/subscriptions/s"),
    "WriteJsonToKafka": lambda make: make("localhost:9092", "rows"),
    "WriteJsonToPubSub": lambda make: make("projects/wind-farm/topics/t"),
    "RobustDetector": lambda make: make(target="y"),
    "SnapshotModelHandler": lambda make: make("models"),
}


def instance_of(kind):
    return INSTANCES.get(kind.__name__, lambda make: make())(kind)


def arguments_of(function):
    """The name, kind and default of each argument."""
    if hasattr(function, "spec_type"):  # Beam's `specifiable` hides the constructor in a closure.
        function = inspect.getclosurevars(function.__init__).nonlocals["original_init"]
    return [
        [name, found.kind.name, None if found.default is found.empty else repr(found.default)]
        for name, found in inspect.signature(function).parameters.items()
        if name != "self"
    ]


def flags_of(command):
    """Each way to write an option or argument, and what it takes."""
    context = command.make_context(command.name, [], resilient_parsing=True)
    return {
        spelling: {
            "takes_value": not getattr(parameter, "is_flag", False),
            "repeats": parameter.multiple or parameter.nargs == -1,
            "required": parameter.required,
            "choices": list(getattr(parameter.type, "choices", ())),
            "default": default if isinstance(default, str | int) else None,
        }
        for parameter in command.get_params(context)
        for default in [parameter.default]
        for spelling in (*parameter.opts, *parameter.secondary_opts)
    }


def lost_arguments(released, present):
    """What would break a call that the release accepted."""
    # An argument that was required may gain a default: every such call gave it.
    present = [[*new[:2], None] if [*new[:2], None] in released else new for new in present]
    lost = [old[0] for old in released if old not in present]
    in_order = [old for old in released if old[1] in _BY_POSITION]
    lost += [old[0] for old, new in zip(in_order, present, strict=False) if old != new]
    added = [new for new in present if new not in released and new[1] not in _ANY_NUMBER]
    return lost + [name for name, _, default in added if default is None]


@pytest.mark.parametrize("path", RELEASED["names"])
def test_a_released_name_keeps_its_interface(path):
    released = RELEASED["names"][path]
    module_name, _, name = path.rpartition(".")
    module = importlib.import_module(module_name)
    assert name in module.__all__
    found = getattr(module, name)
    if "members" in released:
        assert released["members"].items() <= {each.name: each.value for each in found}.items()
        return
    lost = lost_arguments(released["arguments"], arguments_of(found))
    assert [each for each in lost if each not in MADE_FOR_USERS.get(name, ())] == []
    if "fields" in released:
        assert issubclass(found, tuple)
        assert list(found._fields[: len(released["fields"])]) == released["fields"]
    elif "methods" in released:
        instance = instance_of(found)
        assert set(released["bases"]) <= {base.__name__ for base in found.__mro__}
        for attribute in released["attributes"]:
            getattr(instance, attribute)
        for method, arguments in released["methods"].items():
            assert lost_arguments(arguments, arguments_of(getattr(instance, method))) == [], method


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_released_command_keeps_its_flags(name):
    released = RELEASED["commands"][name]
    present = flags_of(main.get_command(click.Context(main), name) if name else main)
    for spelling, old in released.items():
        new = present[spelling]
        assert (new["takes_value"], new["default"]) == (old["takes_value"], old["default"])
        assert new["repeats"] >= old["repeats"], spelling
        assert new["required"] <= old["required"], spelling
        assert set(new["choices"]) >= set(old["choices"]), spelling
    assert not [flag for flag in present.keys() - released.keys() if present[flag]["required"]]


@pytest.mark.parametrize(
    ("present", "is_kept"),
    [
        (lambda x, y, w=1.0, *, a=0: None, True),
        (lambda x, y, w=1.0, t=None, *, b=1, a=0, **more: None, True),
        (lambda x, y, t=None, w=1.0, *, a=0: None, False),
        (lambda y, x, w=1.0, *, a=0: None, False),
        (lambda x, y, w=2.0, *, a=0: None, False),
        (lambda x, y, *, w=1.0, a=0: None, False),
        (lambda x, y, w=1.0: None, False),
        (lambda x, y, w=1.0, *, a=0, b: None, False),
    ],
)
def test_only_additions_pass(present, is_kept):
    released = arguments_of(lambda x, y, w=1.0, *, a=0: None)
    assert (not lost_arguments(released, arguments_of(present))) == is_kept
