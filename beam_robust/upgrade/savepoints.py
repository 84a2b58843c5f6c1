"""What a job that starts from a Flink savepoint must read there first. Nothing is unpickled."""

import argparse
import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import mmh3
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions

# Beam cuts a longer label short, and two steps may then share it.
_TRANSFORM_ID = re.compile(rb"(ref_AppliedPTransform_[\w-]{1,77})_\d+")
_GLOBAL_WINDOW = re.compile(b"\x03//\x03")  # Each value has it, after its key and the key's size.
_BLOCK, _LONGEST_KEY = 64 << 20, 4096


class _Options(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--savepoint_path", help="On Flink, the savepoint to go on from.")
        parser.add_argument(
            "--upgrade_state",
            action="store_true",
            help="The savepoint is of beam-robust 0.2.0 or earlier.",
        )


def is_upgrade(pipeline: beam.Pipeline) -> bool:
    options = pipeline.options.view_as(_Options)
    if options.upgrade_state and not options.savepoint_path:
        raise ValueError("--upgrade_state needs the --savepoint_path of the job to go on from")
    return bool(options.upgrade_state)


def keep_timer_ids(pipeline: beam.Pipeline) -> None:
    """Give each step the id that its timers have in the savepoint, if there is one.

    Flink finds a timer's step by an id in which Beam counts the steps before it. So a change to
    the job, such as a `warm_start` that is added, would leave the timers with no step.
    """
    ids = pipeline.component_id_map
    if "_unique_ref" not in vars(ids) and pipeline.options.view_as(_Options).savepoint_path:
        stored, counted = dict[str, str](), ids._unique_ref
        with contextlib.suppress(OSError, ValueError):  # Only the cluster may be able to read it.
            for blocks in _files(pipeline, "*"):  # A step's own files have timers all through.
                found = _TRANSFORM_ID.finditer(next(blocks, b""))
                stored |= {match[1].decode(): match[0].decode() for match in found}

        def unique_ref(*arguments: Any) -> str:
            name = counted(*arguments)
            return stored.pop(name.rpartition("_")[0], name)

        vars(ids)["_unique_ref"] = unique_ref


def operator_among(pipeline: beam.Pipeline, inputs: list[str]) -> str:
    """Flink names a stateful operator after its input. Which of these has state?"""
    kind = pipeline.options.view_as(PortableOptions).environment_type or "docker"
    environment = f"beam:env:{kind.lower().replace('loopback', 'external')}:v1"
    metadata = b"".join(itertools.chain(*_files(pipeline, "_metadata")))
    for name in inputs:
        if mmh3.hash_bytes(f"{name}/{environment}:0") in metadata:
            return name
    raise ValueError(
        f"the savepoint has no step of 0.2.0 after {inputs[0]!r}; "
        "keep the job's labels, its pool= and its --environment_type as they were"
    )


def keys(pipeline: beam.Pipeline) -> list[str]:
    """The Beam keys that have state in any step, and perhaps a few that have none."""
    found = set()
    for block in itertools.chain(*_files(pipeline, "*")):
        for end in (m.start() - n for m in _GLOBAL_WINDOW.finditer(block) for n in (1, 2)):
            for length in range(1, min(end, _LONGEST_KEY)):
                if not 32 <= block[end - length] < 127:
                    break
                size = bytes([length] if length < 128 else [length % 128 + 128, length // 128])
                if block.endswith(size, 0, end - length):
                    found.add(block[end - length : end].decode())
    if not found:
        raise ValueError("the savepoint shows no keys; it must be canonical, and not compressed")
    return sorted(found)


def _files(pipeline: beam.Pipeline, pattern: str) -> Iterator[Iterator[bytes]]:
    """Each file in blocks that overlap by the longest key."""

    def blocks(path: str) -> Iterator[bytes]:
        with FileSystems.open(path) as file:
            block = b""
            while more := file.read(_BLOCK):
                yield (block := block[-_LONGEST_KEY - 8 :] + more)

    folder = re.sub(
        "^file:(//)?|/_metadata$", "", pipeline.options.view_as(_Options).savepoint_path
    )
    (matched,) = FileSystems.match([FileSystems.join(folder, pattern)])
    return (blocks(each.path) for each in matched.metadata_list)
