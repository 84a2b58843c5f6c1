import math
import subprocess
import sys

import apache_beam as beam
import cloudpickle
import pytest
from apache_beam.ml.anomaly.base import EnsembleAnomalyDetector
from apache_beam.ml.anomaly.detectors.zscore import ZScore
from apache_beam.ml.anomaly.specifiable import Specifiable
from apache_beam.ml.anomaly.transforms import AnomalyDetection
from river import linear_model, preprocessing

import river_ext
from beam_robust.integrations import anomaly
from beam_robust.integrations.anomaly import RobustDetector
from tests.beam_robust.integrations.turbines import FEATURES, GLITCH, START, observe, readings
from tests.beam_robust.runners import run
from tests.river_ext.channels.machines import machine, shifted


def detect(elements, detector):
    def build(pipeline):
        rows = pipeline | beam.Create(elements, reshuffle=False)
        if isinstance(elements[0], tuple):
            rows = rows | beam.Map(lambda pair: pair).with_output_types(tuple[str, beam.Row])
        return {"results": rows | AnomalyDetection(detector)}

    return run(build).results


def scores(detector, rows):
    found = []
    for row in rows:
        found.append(detector.score_one(beam.Row(**row)))
        detector.learn_one(beam.Row(**row))
    return found


def test_scores_are_those_of_the_model():
    rows = readings("a")
    expected = [math.nan if v.status == "warming" else v.score for v in observe(rows)[1]]
    found = scores(RobustDetector(target="power", features=FEATURES), rows)
    assert found == pytest.approx(expected, nan_ok=True)
    assert math.isnan(found[0]) and found[GLITCH] > 100


def wrapper():
    return river_ext.FilteredRegressor(
        preprocessing.StandardScaler() | linear_model.LinearRegression()
    )


@pytest.mark.parametrize("make", [river_ext.RobustLinearRegression, wrapper])
def test_a_warm_model_is_scored_without_a_copy(make, monkeypatch):
    detector, rows = RobustDetector(target="power", features=FEATURES, model=make()), readings("a")
    scores(detector, rows[:GLITCH])
    expected = observe(rows, make())[1][GLITCH].score
    monkeypatch.setattr(anomaly, "copy", None)
    assert detector.score_one(beam.Row(**rows[GLITCH])) == expected


def test_each_key_has_its_own_model_and_only_the_glitch_is_labelled():
    rows = readings("a", 3) + readings("b", 40)
    results = detect(
        [(row["turbine"], beam.Row(**row)) for row in rows],
        RobustDetector(target="power", features=FEATURES),
    )
    assert len(results) == len(rows)
    flagged = [(key, r.example.time) for key, r in results if r.predictions[0].label == 1]
    assert sorted(flagged) == [("a", START + 600 * GLITCH), ("b", START + 600 * GLITCH)]


def test_in_an_ensemble_it_finds_what_no_single_field_shows():
    rows = readings("a")
    rows[GLITCH]["power"] = rows[GLITCH - 1]["power"]  # A usual power, for another wind.
    detectors = [ZScore(features=["power"]), RobustDetector(target="power", features=FEATURES)]
    results = detect([beam.Row(**row) for row in rows], EnsembleAnomalyDetector(detectors))
    [odd] = [result for result in results if result.example.time == rows[GLITCH]["time"]]
    labels = {prediction.model_id: prediction.label for prediction in odd.predictions}
    assert labels == {"ZScore": 0, "RobustDetector": 1}


@pytest.mark.parametrize(
    "bad",
    [
        {"power": None},
        {"power": math.nan},
        {"power": "off"},
        {"power": math.inf},
        {"wind": math.inf},
    ],
)
def test_a_row_that_cannot_be_judged_has_no_score_and_changes_nothing(bad):
    rows = readings("a", n=100)
    clean = scores(RobustDetector(target="power", features=FEATURES), rows)
    mixed = [*rows[:60], rows[60] | bad, *rows[60:]]
    found = scores(RobustDetector(target="power", features=FEATURES), mixed)
    assert found.pop(60) is None
    assert found == pytest.approx(clean, nan_ok=True)


def test_any_filtered_river_model_survives_the_trip_through_a_spec():
    model = river_ext.FilteredRegressor(
        preprocessing.StandardScaler() | linear_model.LinearRegression()
    )
    spec = RobustDetector(target="power", features=FEATURES, model=model).to_spec()
    rows = readings("a")
    assert (
        scores(Specifiable.from_spec(spec), rows)[GLITCH] == observe(rows, model)[1][GLITCH].score
    )


def test_a_worker_that_never_imported_the_detector_can_build_it():
    worker = (
        "import pickle, sys; from apache_beam.ml.anomaly.specifiable import Specifiable;"
        "print(Specifiable.from_spec(pickle.load(sys.stdin.buffer))._target)"
    )
    spec = cloudpickle.dumps(RobustDetector(target="power").to_spec())
    output = subprocess.check_output([sys.executable, "-c", worker], input=spec, timeout=120)
    assert output.strip() == b"power"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": linear_model.LinearRegression()}, "must have observe_one"),
        ({"features": "wind"}, "list of fields"),
        ({"features": ["power"]}, "other than 'power'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        RobustDetector(target="power", **options)


def test_with_no_target_each_field_is_judged_by_the_others():
    table = shifted(machine(300, 4), "c2", 250, 251, 2)
    rows = table.assign(note="text").to_dict("records")
    verdicts = river_ext.RobustChannels().observe_many(table)
    expected = [math.nan if v.status == "warming" else v.score for v in verdicts]
    detector = RobustDetector(features=list(table))
    assert scores(detector, rows) == pytest.approx(expected, nan_ok=True)
    assert detector.score_one(beam.Row(c0=None)) is None
    assert detector.score_one(beam.Row(c0="high")) is None
    results = detect([beam.Row(**row) for row in rows], RobustDetector(features=list(table)))
    assert [r.example.c2 for r in results if r.predictions[0].label == 1] == [table.c2[250]]


def test_the_model_must_suit_the_target():
    with pytest.raises(ValueError, match="needs a target"):
        RobustDetector(model=river_ext.RobustLinearRegression())
    with pytest.raises(ValueError, match="takes no target"):
        RobustDetector(target="power", model=river_ext.RobustChannels())
