"""Reads files as the command does, but without a pipeline."""

from typing import NamedTuple

from beam_robust.cli.reading.convert import convert
from beam_robust.cli.reading.formats import pieces, read_chunks
from beam_robust.cli.reading.plan import Plan
from beam_robust.cli.reading.request import Request
from beam_robust.cli.reading.survey import survey


class Read(NamedTuple):
    rows: list[dict]
    invalid: list[dict]
    plan: Plan

    def column(self, name):
        return [row[name] for row in self.rows]

    def cells(self):
        return [tuple(row[name] for name in self.plan.request.columns) for row in self.rows]

    def faults(self):
        return sorted((row["line"], row["reason"]) for row in self.invalid)


def read_paths(*paths, **options):
    request = Request(**{"time": ("time",), "features": ("x",)} | options)
    plan = survey([str(path) for path in paths], request)
    rows, invalid = [], []
    for position, source in enumerate(plan.sources):
        for piece in pieces(source.path):
            for chunk in read_chunks(source.path, request, piece):
                good, bad = convert(chunk, plan, source, position)
                rows += good.to_pylist()
                invalid += bad.to_pylist()
    return Read(rows, invalid, plan)


def read(folder, content, **options):
    path = folder / "input"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_paths(path, **options)
