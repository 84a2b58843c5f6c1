"""Reads a sentence as a person would, and works out from the rows whether it is true."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd

from beam_robust.cli.report.sentences import involved, sentences_for

_NUMBER = r"(-?[\d,]*\.?\d+(?:e[+-]\d+)?)"
_UP, _DOWN = "jumped|too high|higher level|drifting up", "dropped|too low|lower level|drifting down"


def read(folder, name):
    found = pd.read_parquet(Path(folder, name))
    return found.astype(object).where(found.notna(), None).to_dict("records")


def sentences(folder):
    """Each incident of a folder in Parquet, with its sentence as `text`."""
    say = sentences_for(json.loads(Path(folder, "summary.json").read_text())["job"])
    for each in read(folder, "incidents"):
        seconds = {name: each[name].timestamp() for name in ("start", "end")}
        yield each | {"text": say.of(each | seconds | {"channels": involved(each)})}


def untrue(told, rows):
    """The names of the claims that fail, of a `text` about the time from `start` to `end`.

    `rows` are the key's, by time, with NaN for what is no number.
    """
    text, start, end = told["text"], pd.Timestamp(told["start"]), pd.Timestamp(told["end"])
    claims = {"start": start in rows.index}
    if length := re.search(rf" (?:for|over) {_NUMBER} (day|hour|minute|second)", text):
        unit = pd.Timedelta(**{f"{length[2]}s": 1})
        claims["length"] = abs((end - start) / unit - _number(length[1])) <= 0.5
    if text.startswith("No "):
        between = rows[(start < rows.index) & (rows.index < end)]
        claims["count"] = between.empty or between.isna().any(axis=1).all()
    else:
        column = rows[max((name for name in rows if re.search(rf"\b{name}\b", text)), key=len)]
        claims |= _about_values(text, column[start:end], column[column.index < start].dropna())
    return [name for name, holds in claims.items() if not holds]


def _about_values(text, span, before):
    stated = re.search(r"([\d,]+) rows?\b", text)
    count, values = _number(stated[1]) if stated else 1, span.dropna()
    if re.search(" (blank|invalid)", text):
        return {"count": values.empty and count == span.index.nunique()}
    claims = {"count": count == len(values) if " for " in text else 0 < count <= len(values)}
    if " stuck" in text:
        value = re.search(f"stuck at {_NUMBER}", text)
        claims["value"] = set(values) == {float(value[1]) if value else values.iloc[0]}
    if limit := re.search(f"(above|below) its limit of {_NUMBER}.*worst {_NUMBER}", text):
        side = 1 if limit[1] == "above" else -1
        outside = values[side * values > side * float(limit[2])]
        claims["count"], claims["start"] = count == len(outside), outside.index[0] == span.index[0]
        claims["value"] = _shows(limit[3], side * (side * outside).max())
    if worst := re.search(f"{_NUMBER} where {_NUMBER} was expected", text):
        claims["value"] = _shows(worst[1], values).any()
        if side := bool(re.search(_UP, text)) - bool(re.search(_DOWN, text)):
            claims["direction"] = side * (_number(worst[1]) - _number(worst[2])) > 0
            # And by the rows alone: those that it speaks of, against what came just before.
            spoken = values if stated else values[_shows(worst[1], values)]
            leads = spoken - before[-max(len(values), 24) :].median()
            claims["direction of the rows"] = side * sum(sorted(leads, key=abs)[-int(count) :]) > 0
    return claims


def _number(text):
    return float(text.replace(",", ""))


def _shows(text, value):
    """To its last digit."""
    digits, _, power = text.partition("e")
    last = 10.0 ** (int(power or 0) - len(digits.partition(".")[2]))
    return np.abs(value - _number(text)) <= 0.51 * last
