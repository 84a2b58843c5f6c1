"""Switch each mechanism of the linear models off, and list the tests that then fail.

`python -m benchmarks.ablation [PATTERN...]` takes those whose names match, or else all.

The switches are edits to a temporary copy of the package, so the package itself has none. That copy
is compiled once, and then reads them at run time.
"""

import contextlib
import io
import multiprocessing
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).parents[1]
TESTS = [f"test_{name}.py" for name in ("accuracy", "filtering", "recovery", "ordinary", "rows")]
TESTS += ["test_calibration.py"]
# Slow tests that add nothing to the lists, and all but one of those on the forms of a row.
LEFT_OUT = (
    "ten_thousand",
    "any_junk",
    "no_forgetting",
    "[200-",
    "[5-",
    "test_rows and not influence",
)
SELECTED = " and ".join(f"not ({words})" for words in LEFT_OUT)

# For each file and mechanism, a piece of the source. What is in braces gets added to it, with ON
# standing for "unless this one is switched off".
EDITS = {
    "learning": {
        "The top-k filter on sizes": "size *= {ON and }score.knot_inflation",
        "The top-k filter on features": "distance *= {ON and }0.5",
        "A run spends one round": "and summary.run{ * ON} <= 1",
        "A run's weight falls": "        if run{ * ON} > 1:",
        "A misfit counts less": "if score.size{ * ON} > MISFIT and not tailed",
        "A real tail counts in full": "= {ON and }noise.has_real_tail",
        "Inflated weights": "if {ON and }summary.run == 1",
        "Inflated knots": "if {ON and }profiled and",
        "The intercept follows the level": "if {ON and }abs(summary.bias)",
        "A sample weight is bounded": "max({(1 if ON else 1e99) * }tuning.HEAVIEST",
    },
    "../filters/judging": {
        "Gross errors spend no budget": "{(1 if ON else 1e60) * }GROSS * threshold",
        "Noise is at least the rounding": "{ON * }history.resolution * history.repeats",
    },
    "noise": {
        "Noise by the prediction": "if {ON and }scoring.shapes_noise",
        "A resting target leaves the noise": "if {ON and }state.row.repeated",
    },
    "scoring": {
        "Left-out features widen": "if {ON and }use >= MISSING",
        "Imputed lags widen": "+= {ON * }error * error",
        "A first move widens": "if {ON and }first_move and",
        "Far features are left out": "if distance{ * ON} > (",
        "The target bears a value out": "unexplained = {ON and }score.size",
        "Labels bear a value out": "unexplained = {ON and }far",
        "A repeat is no evidence": "if not state.row.repeated{ * ON}:",
        "A stuck value has a lower limit": "if {ON and }not is_evidence(",
        "First predictions are bounded": "if {ON and }fit.summary.rows <",
    },
    "profile": {
        "A profile must earn its use": "return {not ON or }shape.skill >",
        "A season earns it from earlier periods": "if {not ON or }profile.period == 0:",
        "Knots go where they are needed": "if {(ON or shape.count < 12) and }most > 0",
    },
    "solvers": {"No wind-up": "elif variance{ * ON} >"},
    "warm_up": {
        "The warm-up screens by medians": "if {ON and }judging.fails_screen",
        "The warm-up drops outliers": "if {ON and }can_drop",
        "The warm-up seeks hidden outliers": "or thorough{ * ON})",
        "A challenger inherits": "parent, {ON and }True)",
    },
    "contest": {
        "The challenger": "if {ON and }won and",
        "The parked fit": "if {ON and }history.parked_for > 0:",
        "Coarseness counts against a fit": "+ {ON * }_coarseness(",
        "A short-lived fit is dropped": "({not ON or }2 * new.summary.rows >",
    },
    "observe": {
        "The parked fit judges a held value": "if {ON and }history.parked_for",
        "A near miss partly stands": "if {ON and }refused and not",
        "A shrunken scale starts a challenger": "if {ON and }outdated:",
    },
}
SWITCHES = [(file, name, edit) for file, edits in EDITS.items() for name, edit in edits.items()]

SWITCH = """
from typing import Annotated
import numpy as np
from river_ext._arrays import Arrays, Layout
from river_ext._numba import opener

class Switch(Arrays):
    off: Annotated[np.ndarray, np.dtype(int), 1]

SWITCH = Switch(Layout(Switch, off=(1,)))
SWITCH.off[0] = -1
ADDRESS, switch_at = SWITCH.address, opener(Switch)
"""


def copy_with_switches(folder: Path) -> None:
    shutil.copytree(
        ROOT / "river_ext", folder / "river_ext", ignore=shutil.ignore_patterns("__pycache__")
    )
    (folder / "switch.py").write_text(SWITCH)
    for number, (module, name, edit) in enumerate(SWITCHES):
        old, new = re.sub("{.*?}", "", edit), re.sub("[{}]", "", edit)
        path = folder / "river_ext" / "linear" / f"{module}.py"
        source = path.read_text()
        if source.count(old) != 1:
            raise ValueError(f"{name}: {old!r} is not in {module}.py exactly once")
        new = new.replace("ON", f"(switch_at(ADDRESS).off[0] != {number})")
        path.write_text(source.replace(old, new) + "\nfrom switch import ADDRESS, switch_at\n")


class Failures:
    def __init__(self) -> None:
        self.names: dict[str, None] = {}

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self.names[report.nodeid.partition("::test_")[2].partition("[")[0]] = None


def failures(number: int) -> list[str]:
    sys.modules["switch"].SWITCH.off[0] = number
    found, paths = Failures(), [str(ROOT / "tests/river_ext/linear" / name) for name in TESTS]
    with contextlib.redirect_stdout(io.StringIO()):
        status = pytest.main([*paths, "--tb=no", "-k", SELECTED], [found])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        raise RuntimeError(f"pytest ended with {status!r}")
    return list(found.names)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        copy_with_switches(Path(folder))
        sys.path.insert(0, folder)
        from river_ext import RobustLinearRegression

        RobustLinearRegression().observe_many([[1.0], [2.0]], [1.0, 2.0])
        RobustLinearRegression().predict_one({})
        wanted, chosen = re.compile("|".join(sys.argv[1:])), {-1: "Nothing"}
        chosen |= {i: name for i, (_, name, _) in enumerate(SWITCHES) if wanted.search(name)}
        print("| Switched off | Tests that fail | Which |\n|---|--:|---|")
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            for name, failed in zip(chosen.values(), pool.imap(failures, chosen), strict=True):
                listed = "; ".join(failed).replace("_", " ")
                print(f"| {name} | {len(failed)} | {listed} |", flush=True)


if __name__ == "__main__":
    main()
