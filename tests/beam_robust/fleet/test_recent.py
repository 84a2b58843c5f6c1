from beam_robust.fleet.formats import KeyedModel
from beam_robust.fleet.recent import RecentModels
from tests.beam_robust.fleet.streams import plain_loop, readings


def trained(*keys):
    return [KeyedModel(*pair) for pair in plain_loop(readings(keys, count=50))[1].items()]


def test_a_model_is_handed_out_once_so_a_failed_bundle_cannot_spoil_it():
    recent, [stored] = RecentModels(10**6), trained("x")
    before = stored.model.to_dict()
    parcel = recent.give_back(stored)

    assert recent.take(parcel) is stored
    stored.model.learn_one({"a": 0.0, "b": 5.0}, -5.0)

    assert recent.take(parcel).model.to_dict() == before != stored.model.to_dict()


def test_the_oldest_models_make_room():
    models = trained("x", "y", "z")
    recent = RecentModels(int(2.5 * len(RecentModels(0).give_back(models[0]))))
    for _ in range(3):
        parcels = [recent.give_back(model) for model in models]
    kept = [recent.take(parcel) is model for parcel, model in zip(parcels, models, strict=True)]
    assert kept == [False, True, True]
