"""A Kafka broker and a Flink cluster with Beam's services, from the jars in .engine/.

The ports are fixed: run under tests/engine/isolated, which gives them a network of their own.
"""

import contextlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
JARS = ROOT / ".engine"

KAFKA = "127.0.0.1:9092"

# Quick to start, and small: the servers share a few cores.
_JVM = ["java", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]


def wait_for(condition: Callable[[], Any], what: str, seconds: float = 300) -> Any:
    """Poll until the condition gives something true, and return that."""
    print(time.strftime("%X"), "waiting for", what, file=sys.stderr)
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(1)
    return result


class Process:
    """A child process with a log file, killed on leaving the `with` block."""

    def __init__(self, log: Path, command: list[str], cwd: Path = ROOT, **environment: str) -> None:
        self.log = log
        with log.open("ab") as output:
            self.child = subprocess.Popen(
                command, stdout=output, stderr=output, cwd=cwd, env=os.environ | environment
            )

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()

    def check_alive(self) -> None:
        if self.child.poll() is not None:
            raise RuntimeError(f"{self.log} ends with:\n{self.log.read_text()[-4000:]}")

    def wait_for_port(self, address: str) -> None:
        host, port = address.split(":")

        def listening() -> bool:
            self.check_alive()
            with socket.socket() as client:
                return client.connect_ex((host, int(port))) == 0

        wait_for(listening, f"{self.log.stem} to listen on {address}")


def java(log: Path, jars: str, *arguments: str) -> Process:
    """Start a JVM on the jars of one folder."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError("run this under tests/engine/isolated, as `make test-engine` does")
    command = [*_JVM, "-cp", f"{JARS / jars}/*", *arguments]
    # Beam's jars hold Google's client libraries, which would look for a metadata server.
    return Process(log, command, NO_GCE_CHECK="true")


@contextlib.contextmanager
def kafka_broker(folder: Path) -> Iterator[None]:
    """One KRaft node, both broker and controller, at `KAFKA`."""
    settings = folder / "kafka.properties"
    settings.write_text(f"""
        node.id=1
        process.roles=broker,controller
        listeners=PLAINTEXT://{KAFKA},CONTROLLER://127.0.0.1:9093
        controller.listener.names=CONTROLLER
        controller.quorum.voters=1@127.0.0.1:9093
        log.dirs={folder / "kafka"}
        auto.create.topics.enable=false
        offsets.topic.replication.factor=1
        offsets.topic.num.partitions=1
        transaction.state.log.replication.factor=1
        transaction.state.log.min.isr=1
        transaction.state.log.num.partitions=1
        log.message.timestamp.after.max.ms={2**62}
    """)
    log = folder / "kafka.log"
    storage = ["format", "--cluster-id", "beam-robust-test", "--config", str(settings)]
    with java(log, "kafka", "kafka.tools.StorageTool", *storage) as formatter:
        formatter.child.wait()
    with java(
        log, "kafka", "-Xmx512m", "-XX:TieredStopAtLevel=1", "kafka.Kafka", str(settings)
    ) as broker:
        broker.wait_for_port(KAFKA)
        yield
