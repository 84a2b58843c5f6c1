"""Pickles of versions 2 and 3, which `tests.river_ext.golden` wrote."""

import base64
import json
import pickle

import pytest

from tests.river_ext.golden import PICKLED, unbroken
from tests.river_ext.test_snapshots import GOLDEN, assert_alike, copy_odds


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", PICKLED)
def test_golden_pickles_open_whole(name, version):
    golden = json.loads((GOLDEN / f"pickles_v{version}.json").read_text())[name]
    model, (reference, rest) = pickle.loads(base64.b64decode(golden["pickle"])), unbroken(name)
    assert repr(model) == repr(reference)
    copy_odds(reference, model, version)
    verdicts = [model.observe_one(*row) for row in rest]
    assert verdicts[0].prediction == pytest.approx(golden["prediction"], rel=1e-12)
    assert_alike(name, verdicts, [reference.observe_one(*row) for row in rest], version)
