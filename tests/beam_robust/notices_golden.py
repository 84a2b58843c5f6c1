"""Writes the golden state of notices: `python -m tests.beam_robust.notices_golden`.

The file of a released format is never written again.
"""

import json

from apache_beam.utils.timestamp import Timestamp

from beam_robust import ToNotices
from beam_robust.keyed.stream import ShardFn
from beam_robust.notices.transform import PackAlertsFn
from river_ext import Notices
from river_ext.notices.triage import VERSION
from tests.beam_robust.fleet.golden import FOLDER, stored
from tests.beam_robust.fleet.worker import Worker
from tests.river_ext.notices.fleets import DAY, HOUR, START, as_they_come, noisy, silence

PATH = FOLDER / f"notices_v{VERSION}.json"
WEIGH = ToNotices(1, target="y")
_CUT = START + DAY + 10 * HOUR + 150  # Half of an outage has been raised.
_RECORDS = noisy(8, 2) + [each for n in range(6) for each in silence(f"k{n}", DAY + 60 * n, 20)]
EARLIER = [each for each in _RECORDS if each[0] < _CUT]
LATER = [each for each in _RECORDS if each[0] >= _CUT]


def weigher():
    return Worker(ShardFn(WEIGH._machine, 1))


def send(worker, records):
    for time, record in sorted(records, key=lambda each: each[0]):
        worker.advance(time)
        (pack := PackAlertsFn(WEIGH._sentences)).start_bundle()
        pack.process(record, Timestamp(time))
        for each in pack.finish_bundle():
            worker.deliver(each.value, each.timestamp)


def main():
    as_they_come(loop := Notices(1, target="y"), EARLIER)
    send(worker := weigher(), EARLIER)
    worker.advance(_CUT)
    PATH.write_text(json.dumps({"loop": loop.to_dict(), "stream": stored(worker)}) + "\n")


if __name__ == "__main__":
    main()
