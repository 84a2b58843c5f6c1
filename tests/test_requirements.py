"""We use river's internals, such as `_get_params`, which any minor release may change."""

import tomllib
from importlib.metadata import version

from packaging.requirements import Requirement
from packaging.version import Version

from tests.manual import ROOT


def test_the_next_minor_release_of_river_cannot_be_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = (each.specifier for each in map(Requirement, listed) if each.name == "river")
    tested = Version(version("river"))
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}" not in allowed
