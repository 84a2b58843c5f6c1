import pytest

from tests.beam_robust.fleet.streams import bounded, shuffled, stream


@pytest.fixture(params=["bounded", "stream"])
def source(request):
    """Makes a source that delivers these events all at once, shuffled."""
    make = bounded if request.param == "bounded" else stream
    return lambda events, seed=0: make(shuffled(events, seed))
