import copy
import math

import numpy as np
import pandas as pd
import pytest
from river import (
    checks,
    feature_extraction,
    linear_model,
    multiclass,
    naive_bayes,
    optim,
    preprocessing,
    tree,
)

from river_ext import FilteredClassifier
from tests.river_ext.streams import comparable, dicts, labelled, progressive, some, spikes


def a_tree():
    return tree.HoeffdingTreeClassifier(grace_period=50)


def a_pipeline():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression(optim.Adam(0.02))


def one_vs_rest():
    return preprocessing.StandardScaler() | multiclass.OneVsRestClassifier(
        linear_model.LogisticRegression(optim.SGD(0.1))
    )


def three_classes(rows):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    return X, np.array(["low", "middle", "high"])[X.argmax(axis=1)]


@pytest.mark.parametrize("make", [a_tree, a_pipeline])
def test_rivers_checks_pass_with_no_skips(make):
    model = FilteredClassifier(make())
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize("make", [a_tree, a_pipeline, one_vs_rest])
def test_with_spikes_it_does_as_well_as_the_bare_model_on_the_sane_rows_alone(make):
    X, y = labelled(2000)[:2] if make is a_pipeline else three_classes(2000)
    bad = some(len(y), 0.05)
    bad[2] = True
    X[bad, 0] += spikes(bad.sum())

    def accuracy(predictions):
        return (predictions == y[~bad])[500:].mean()

    told = accuracy(progressive(make(), X[~bad], y[~bad]))
    assert accuracy(progressive(FilteredClassifier(make()), X, y)[~bad]) > told - 0.01
    assert accuracy(progressive(make(), X, y)[~bad]) < told - 0.05


def test_on_clean_rows_it_is_the_bare_model_from_the_first_row():
    X, y = three_classes(300)
    assert (progressive(FilteredClassifier(a_tree()), X, y) == progressive(a_tree(), X, y)).all()


def test_a_rare_class_is_no_outlier():
    X, y, _ = labelled(3000, bias=-7)
    verdicts = FilteredClassifier(a_pipeline()).observe_many(X, y)
    assert y.sum() > 10 and "filtered" not in verdicts.status[y]


@pytest.mark.parametrize("classes", [2, 3])
def test_a_class_that_is_known_by_its_far_values_is_learned(classes):
    X, y = three_classes(3000)
    y = y.astype(object) if classes == 3 else np.full(len(y), "usual", object)
    fraud = some(len(y), 0.03, start=100)
    X[fraud, 0] += 30
    y[fraud] = "fraud"
    verdicts = FilteredClassifier(naive_bayes.GaussianNB()).observe_many(X, y)
    assert (verdicts.prediction[fraud] == "fraud")[-30:].all()


def test_the_prediction_is_a_probability_for_true_and_false_and_otherwise_a_label():
    X, y, _ = labelled(100)
    binary, named = FilteredClassifier(a_tree()), FilteredClassifier(a_tree())
    binary.observe_many(X, y)
    named.observe_many(X, pd.Series(np.where(y, "yes", "no")))
    x = dicts(X)[0]
    assert binary.observe_one(x, None).prediction == binary.predict_proba_one(x)[True]
    assert named.observe_one(x, None).prediction == named.predict_one(x) in ("yes", "no")


def test_the_scaler_is_back_as_it_was_after_a_burst():
    X, y, _ = labelled(2000)
    X[1000:1400, 0] += 500
    model = FilteredClassifier(a_pipeline())
    reasons = model.observe_many(X, y).reason
    assert "level shift" in reasons[1000:1150] and "recovered" in reasons[1400:1420]
    assert model.classifier["StandardScaler"].vars[0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("rows", [0, 10, 100])
@pytest.mark.parametrize(
    ("x", "y"), [({0: "red"}, True), ({0: math.inf}, True), ({0: 1.0}, "yes"), ({0: 1.0}, [1])]
)
def test_a_bad_row_is_invalid_and_changes_nothing(rows, x, y):
    model = FilteredClassifier(a_pipeline())
    model.observe_many(*labelled(rows)[:2])
    twin = copy.deepcopy(model)
    assert model.observe_one(x, y).status == "invalid"
    later = labelled(60, seed=1)[:2]
    assert comparable(model.observe_many(*later)) == comparable(twin.observe_many(*later))


def test_a_text_pipeline_takes_bare_documents():
    model = FilteredClassifier(feature_extraction.BagOfWords() | naive_bayes.MultinomialNB())
    for index in range(50):
        model.learn_one(f"win money {index}", "spam")
        model.learn_one(f"lunch at {index}", "ham")
    assert [model.predict_one(text) for text in ("money now", "lunch?")] == ["spam", "ham"]


def test_only_a_classifier_can_be_wrapped():
    with pytest.raises(TypeError, match="river classifier"):
        FilteredClassifier(tree.HoeffdingTreeRegressor())
