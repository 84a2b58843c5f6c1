"""Incidents made up as a monitor gives them out, and a receiver on this machine."""

import contextlib
import json
import math
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from river_ext import Incident

HOUR, DAY, START = 3600, 86_400, 1_704_067_200
SECRET = "s3cret"


def trouble(key, start, weights, kind="burst", every=HOUR):
    """`(when it is given out, record)`: at the first row, at each doubling, and ten rows after."""
    records, total, doublings = [], 0, -1
    for row, weight in enumerate(weights):
        total, now = total + weight, START + start + row * every
        fields = START + start, now, row + 1, 1 + math.log10(total), 50.0, 10.0, START + start
        record = Incident(key, f"inc-{key}-{start}", kind, None, *fields, True)
        if math.floor(math.log2(total)) > doublings:
            records.append((now, record))
            doublings = math.floor(math.log2(total))
    return [*records, (now + 10 * every, record._replace(open=False))]


def silence(key, start, rows, every=HOUR):
    """It is an alert after ten missed rows, and closes with the row that ends it."""

    def after(missed, is_open):
        fields = START + start, START + start + missed * every, 0, 1 + math.log10(missed)
        alert_at = START + start + 10 * every
        name = f"inc-{key}-{start}"
        record = Incident(key, name, "silence", None, *fields, None, None, alert_at, is_open)
        return record.end, record

    doubled = [2**n for n in range(4, 11) if 2**n <= rows]
    return [after(missed, True) for missed in (10, *doubled)] + [after(rows, False)]


def noisy(a_day, days, seed=0, step=HOUR):
    """Alerts with heavy tails, of which a few go on for a while."""
    rng, records = random.Random(seed), []
    for number in range(round(a_day * days)):
        start, rows = rng.randrange(days * DAY // step) * step, int(rng.paretovariate(1.5))
        weights = [min(rng.paretovariate(2), 100) for _ in range(min(rows, 200))]
        records += trouble(f"n{number}", start, weights, "spike" if rows < 3 else "burst")
    return records


def as_they_come(notices, records):
    """What is told when each record is added at the time that it is given out."""
    moments = {}
    for time, record in records:
        moments.setdefault(time, []).append(record)
    return [each for time in sorted(moments) for each in notices.add(moments[time], t=time)]


@contextlib.contextmanager
def webhook(answer=lambda message: 200):
    """Gives a server on the loopback, with its `url`, all that it `heard` and what it `took`."""

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.answer(message)
            server.heard.append(message)
            server.took += [message] * (status == 200)
            self.send_response(status)
            self.send_header("Location", self.path)
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.heard, server.took, server.answer = [], [], answer
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
