"""Dates and times of day in text, whatever stands between their parts."""

import unicodedata
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from beam_robust.cli import sql
from beam_robust.cli.reading import zones

ORDERS = ("dmy", "mdy", "ymd")

# These bring rarer spellings into the shape that `_PARTS` takes apart.
_REWRITES = {
    r" *[年月日時时分秒년월일시분초] *|  +": " ",
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?|\pL+,) |^['\[]|(?: Uhr|'| )$": "",
    r"(?i)(\d)(?:st|nd|rd|th)\b|\b(sep)t\b": r"\1\2",
    r"(?i)^(\d\d?:\d\d[\d:.]*(?: ?[ap]m)?),? (.+)": r"\2 \1",  # The clock comes first.
    r"^([A-Za-z]+ \d\d?) (\d\d:.*) (\d{4})$": r"\1 \3 \2",  # C's ctime
    r"^((?:19|20)\d\d):?(\d\d):?(\d\d)(\D|$)": r"\1-\2-\3\4",  # Compact, or as cameras write it
    r"^(\d\d?)([[:alpha:]]{3})(\d)": r"\1 \2 \3",  # SAS
    r"(:\d\d) [-–] .*\d:\d\d.*": r"\1",  # A period stands for its start.
    r"^(\d{4}-\d\d)$": r"\1-01",
    r"(\d{4}):(\d\d:)|^(\d{4}-\d\d-\d\d)-(\d)": r"\1\3 \2\4",  # Web servers; DB2
    r"([T _]\d\d)-(\d\d)-(\d\d)\b": r"\1:\2:\3",  # File names
}
_GAP = r"[^[:alnum:]:+]{1,3}"
_PARTS = rf"""
    ^(?P<a>\d{{1,4}}|[A-Za-z]+)(?P<gap>{_GAP})(?P<b>\d\d?|[A-Za-z]+){_GAP}(?P<c>\d{{1,4}})\.?
    (?:
        (?:T|,?\sat\s|{_GAP})(?P<hour>\d\d?)
        (?:
            (?P<minute>[:h\s_-]\d\d?|\.?\d\d)
            (?:(?P<second>[:m\s_]\d\d?|\.?\d\d)(?:[.,:](?P<fraction>\d+))?)?
        )?[hms]?
        \s?(?P<half>[AaPp]\.?\s?[Mm]\.?)?
        \s?(?P<zone>[A-Za-z]+)?
        \s?(?:(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?(?:\s?[\[(A-Z].*)?)?
    )?$
""".replace("\n", "").replace(" ", "")

# Two-digit years come first, since %Y would take 24 for the year 24.
_FORMATS = [f"{year} {month} %d" for month in ("%m", "%b", "%B") for year in ("%y", "%Y")]
_DATE = """
    try_strptime(
        CASE
            WHEN regexp_matches(a, '^\\d{4}') THEN concat_ws(' ', a, b, c)
            WHEN length(c) = 1 OR length(c) = 3 THEN NULL
            WHEN regexp_matches(a, '^\\D') THEN concat_ws(' ', c, a, b)
            WHEN regexp_matches(b, '^\\D') THEN concat_ws(' ', c, b, a)
            -- Those who write dates with dots put the day first.
            ELSE CASE coalesce($order, if(gap LIKE '.%', 'dmy', NULL))
                WHEN 'dmy' THEN concat_ws(' ', c, b, a)
                WHEN 'mdy' THEN concat_ws(' ', c, a, b)
                WHEN 'ymd' THEN concat_ws(' ', a, b, c)
            END
        END,
        $formats
    )
"""
_CLOCKS = f"""
    SELECT
        CASE WHEN m < 60 AND s <= 60 AND (h < 24 OR h + m + s = 24)
            THEN {_DATE} + to_microseconds(((h * 60 + m) * 60 + s) * 1000000 + micros)
        END AS clock,
        CASE WHEN sign <> ''
            THEN (sign || '60')::INT * (60 * hours::INT + ('0' || minutes)::INT)
        END AS offset,
        zone
    FROM (
        SELECT
            *,
            CASE lower(half[1])
                WHEN 'a' THEN if(hour::INT <= 12, hour::INT % 12, NULL)
                WHEN 'p' THEN if(hour::INT < 12, 12, 0) + hour::INT
                ELSE ('0' || hour)::INT
            END::BIGINT AS h,
            ('0' || ltrim(minute, ':h _-.'))::INT AS m,
            ('0' || ltrim(second, ':m _.'))::INT AS s,
            rpad(fraction, 6, '0')::INT AS micros
        FROM cells
    )
"""


def read_dates(text: pa.Array, order: str | None, timezone: str) -> tuple[pa.Array, pa.Array]:
    """The times that name no zone, and those that do, in UTC. Each is null for the other kind."""
    clock, offset, zone = sql.query(_CLOCKS, _parts(text), order=order, formats=_FORMATS)
    known = zones.abbreviations(timezone)
    named = pa.array(known.values(), pa.int32()).take(
        pc.index_in(pc.ascii_upper(zone), pa.array(list(known)))
    )
    ahead = pc.coalesce(offset, named).cast(pa.int64()).cast(pa.duration("s"))
    is_local = pc.and_(ahead.is_null(), pc.equal(zone, ""))
    return pc.if_else(is_local, clock, None), pc.subtract(clock, ahead)


def count_orders(text: pa.Array) -> Counter[frozenset[str]]:
    """For the dates that depend on the order of their parts: how many fit each set of orders."""
    text = text.filter(pc.invert(pc.match_substring_regex(text, r"^\d{4}")))
    days, counts = pc.value_counts(pc.replace_substring_regex(text, r" \d\d?:.*", "")).flatten()
    dates = _parts(days).append_column("count", counts)
    dates = dates.filter(pc.and_(pc.ascii_is_decimal(dates["a"]), pc.ascii_is_decimal(dates["b"])))
    dates = dates.filter(pc.less(pc.utf8_length(dates["a"]), 3))
    if not len(dates):
        return Counter()
    dates = dates.group_by(["a", "gap", "b", "c"]).aggregate([("count", "sum")])
    fits = {order: sql.compute(_DATE, dates, order=order, formats=_FORMATS) for order in ORDERS}
    # Nobody means 24/03/01 year first unless they say so.
    fits["ymd"] = pc.if_else(pc.equal(dates["gap"], "-"), fits["ymd"], None)
    tally: Counter[frozenset[str]] = Counter()
    for i, count in enumerate(dates["count_sum"].to_pylist()):
        if orders := frozenset(order for order, fit in fits.items() if fit[i].is_valid):
            tally[orders] += count
    return tally


def _parts(text: pa.Array) -> pa.Table:
    # Most spellings need no rewriting, and one search shows that.
    any_rare = "|".join(f"(?:{pattern})" for pattern in (*_REWRITES, r"[^[:ascii:]]"))
    if (is_rare := pc.match_substring_regex(text, any_rare).fill_null(False)).true_count:
        rare = pa.array(
            unicodedata.normalize("NFKC", cell) for cell in text.filter(is_rare).to_pylist()
        )
        for pattern, replacement in _REWRITES.items():
            rare = pc.replace_substring_regex(rare, pattern, replacement)
        text = pc.replace_with_mask(text, is_rare, rare)
    return pa.Table.from_struct_array(pc.extract_regex(text, _PARTS))
