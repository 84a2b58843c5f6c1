"""A shuffle on disk for the local runner, which would hold several copies of all rows in memory.

Both transforms shuffle rows as parcels of bytes. Here the parcels go to scratch files, and the
runner groups only their addresses.
"""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import apache_beam as beam
from apache_beam.pipeline import AppliedPTransform, PTransformOverride
from apache_beam.typehints import typehints

Address = tuple[str, int, int]  # A file, an offset and a length.


class GroupOnDisk(PTransformOverride):
    """Replaces each `GroupByKey` of `(str, bytes)` pairs. All workers must see `folder`."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def matches(self, applied: AppliedPTransform) -> bool:
        return (
            type(applied.transform) is beam.GroupByKey
            and applied.inputs[0].element_type == typehints.Tuple[str, bytes]
        )

    def get_replacement_transform_for_applied_ptransform(
        self, applied: AppliedPTransform
    ) -> beam.PTransform:
        return _group_addresses(self._folder)


@beam.ptransform_fn
def _group_addresses(parcels: beam.PCollection, folder: str) -> beam.PCollection:
    return (
        parcels
        | "Store" >> beam.ParDo(_StoreFn(folder))
        | "Group" >> beam.GroupByKey()
        | "Fetch" >> beam.MapTuple(_fetch)
    )


class _StoreFn(beam.DoFn):
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def start_bundle(self) -> None:
        self._file: IO[bytes] = tempfile.NamedTemporaryFile(dir=self._folder, delete=False)  # noqa: SIM115

    def process(self, element: tuple[str, bytes]) -> Iterator[tuple[str, Address]]:
        key, parcel = element
        yield key, (self._file.name, self._file.tell(), self._file.write(parcel))

    def finish_bundle(self) -> None:
        self._file.close()


def _fetch(key: str, addresses: Iterable[Address]) -> tuple[str, Iterable[bytes]]:
    parcels = []
    for path, offset, length in addresses:
        with Path(path).open("rb") as file:
            file.seek(offset)
            parcels.append(file.read(length))
    return key, parcels
