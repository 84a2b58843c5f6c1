"""Turning the transforms' records into rows with a schema, which Beam YAML's sinks need."""

from collections.abc import Mapping, Sequence
from typing import Any, Optional, get_args, get_origin, get_type_hints

import apache_beam as beam
from apache_beam.typehints.row_type import RowTypeConstraint
from apache_beam.typehints.schemas import named_fields_from_element_type
from apache_beam.utils.timestamp import Timestamp

from beam_robust.blocks.block import is_dated

Fields = Mapping[str, Any]


def input_type(rows: beam.PCollection, *needed: str | None) -> RowTypeConstraint:
    """The type of the input's rows, which must have the fields that the job names."""
    try:
        fields = named_fields_from_element_type(rows.element_type or object)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"the input must be rows with a schema, not {rows.element_type}"
        ) from error
    names = [name for name, _ in fields]
    for name in needed:
        if name is not None and name not in names:
            raise ValueError(f"the input has no field {name!r}; its fields are {names}")
    return RowTypeConstraint.from_fields(fields)


def record_fields(record: type, *left_out: str) -> dict[str, Any]:
    """A record's fields, with the types that `with_schema` gives them. Keys and times are text."""
    hints = get_type_hints(record)
    return {name: _schema_type(hint) for name, hint in hints.items() if name not in left_out}


def _schema_type(hint: Any) -> Any:
    if get_origin(hint) is list:
        return Sequence[_schema_type(*get_args(hint))]  # type: ignore[misc]
    if hint in (str, int, float, bool):
        return hint
    return Optional[float if hint == float | None else str]  # noqa: UP045


def with_schema(records: beam.PCollection, name: str, fields: Fields) -> beam.PCollection:
    """Each record's attributes of these names, as a row of these types."""
    row_type = RowTypeConstraint.from_fields(list(fields.items()))
    return records | f"Rows of {name}" >> beam.Map(_as_row, list(fields)).with_output_types(
        row_type
    )


def _as_row(record: Any, names: list[str]) -> beam.Row:
    return beam.Row(**{name: _plain(getattr(record, name)) for name in names})


def _plain(value: Any) -> Any:
    # Beam's Parquet sink cannot write a Timestamp field.
    if isinstance(value, Timestamp):
        return value.to_rfc3339() if is_dated(value.seconds()) else None
    if isinstance(value, dict):
        return beam.Row(**value)
    return str(value) if isinstance(value, str) else value
