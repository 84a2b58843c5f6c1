"""A standalone Flink cluster, Beam's job server and expansion service, and Python workers."""

import contextlib
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
import requests

from tests.engine.services import JARS, ROOT, Process, java, wait_for
from tests.manual import blocks

REST = "127.0.0.1:8081"
EXPANSION_SERVICE = "127.0.0.1:8097"
JOB_SERVER = "127.0.0.1:8099"
WORKER_POOL, OTHER_POOL = "127.0.0.1:50000", "127.0.0.1:50001"

_OPEN_TO_KRYO = [
    f"--add-opens=java.base/{package}=ALL-UNNAMED"
    for package in ["java.lang", "java.nio", "java.util", "sun.nio.ch"]
]

# These fit the cluster to one small machine. What a job relies on comes from the manual.
_SETTINGS = """
jobmanager.rpc.address: 127.0.0.1
jobmanager.bind-host: 127.0.0.1
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
taskmanager.numberOfTaskSlots: 2
taskmanager.cpu.cores: 2
taskmanager.memory.task.heap.size: 2g
taskmanager.memory.managed.size: 256m
taskmanager.memory.network.min: 128m
taskmanager.memory.network.max: 128m
taskmanager.memory.task.off-heap.size: 0m
taskmanager.memory.framework.heap.size: 128m
taskmanager.memory.framework.off-heap.size: 128m
taskmanager.memory.jvm-metaspace.size: 256m
taskmanager.memory.jvm-overhead.min: 256m
taskmanager.memory.jvm-overhead.max: 256m
taskmanager.network.sort-shuffle.min-buffers: 64
heartbeat.interval: 2s
classloader.resolve-order: parent-first
io.tmp.dirs: {folder}
"""
((_, _DOCUMENTED),) = blocks(ROOT / "docs/deployment.md", "yaml")


class Flink(contextlib.ExitStack):
    """The running services. Their logs, and the checkpoints, are in `folder`."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder

    def start(self) -> None:
        settings = _SETTINGS + _DOCUMENTED.replace("/shared", "{folder}")
        (self.folder / "config.yaml").write_text(settings.format(folder=self.folder))
        job_manager = self._java(
            "job-manager",
            "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint",
            f"--configDir={self.folder}",
        )
        self._start_task_manager()
        job_server = self._java(
            "job-server",
            "org.apache.beam.runners.flink.FlinkJobServerDriver",
            "--job-host=127.0.0.1",
            "--expansion-port=0",
            f"--flink-master={REST}",
            f"--flink-conf-dir={self.folder}",
            f"--artifacts-dir={self.folder / 'artifacts'}",
        )
        expansion_service = self._java(
            "expansion-service",
            "org.apache.beam.sdk.expansion.service.ExpansionService",
            EXPANSION_SERVICE.split(":")[1],
            "--defaultEnvironmentType=EMBEDDED",
            "--experiments=use_deprecated_read",
            f"--filesToStage={_small_jar()}",
        )
        self._pool = self.enter_context(
            Process(
                self.folder / "workers.log",
                [sys.executable, "-m", "tests.engine.worker_pool", WORKER_POOL],
            )
        )
        job_manager.wait_for_port(REST)
        job_server.wait_for_port(JOB_SERVER)
        expansion_service.wait_for_port(EXPANSION_SERVICE)
        self._pool.wait_for_port(WORKER_POOL)

    def options(self) -> list[str]:
        """Beam's options for a job on this cluster."""
        services = {"sdks:java:io:expansion-service:shadowJar": EXPANSION_SERVICE}
        return [
            "--runner=PortableRunner",
            f"--job_endpoint={JOB_SERVER}",
            f"--beam_services={json.dumps(services)}",
            f"--files_to_stage={_small_jar()}",
            "--environment_type=EXTERNAL",
            f"--environment_config={WORKER_POOL}",
            "--sdk_location=container",
            "--parallelism=2",
            "--sdk_worker_parallelism=2",
        ]

    def lacking(self, command: list[str]) -> list[str]:
        """The options that a job here gets and a command has not, but for one that saves time."""
        needed = (each for each in self.options() if not each.startswith("--files_to_stage"))
        return [option for option in needed if option not in command]

    @contextlib.contextmanager
    def job(self, name: str, *command: str, source: Path = ROOT) -> Iterator["Job"]:
        """Submit a streaming job as a user would, wait until it runs, and cancel it afterwards.

        Args:
            source: Where the packages are, for the job and for its workers.
        """
        chosen = {option.partition("=")[0] for option in command}
        options = [each for each in self.options() if each.partition("=")[0] not in chosen]
        with contextlib.ExitStack() as stack:
            if source != ROOT:
                pool = [sys.executable, "-m", "tests.engine.worker_pool", OTHER_POOL]
                log = self.folder / f"{name} workers.log"
                stack.enter_context(Process(log, pool, source)).wait_for_port(OTHER_POOL)
                options.append(f"--environment_config={OTHER_POOL}")
            line = [*command, *options, f"--job_name={name}"]
            client = stack.enter_context(Process(self.folder / f"{name}.log", line, source))

            def running() -> list[str]:
                client.check_alive()
                jobs = _rest("GET", "jobs/overview")["jobs"]
                return [j["jid"] for j in jobs if j["name"] == name and j["state"] == "RUNNING"]

            job = Job(wait_for(running, f"{name} to start")[0], client)
            try:
                yield job
            finally:
                job.cancel()

    def python_workers(self) -> list[psutil.Process]:
        """The newest first, since the pool never reaps those of earlier jobs."""
        workers = psutil.Process(self._pool.child.pid).children()
        return sorted(workers, key=psutil.Process.create_time, reverse=True)

    def kill_python_worker(self) -> None:
        self.python_workers()[0].kill()

    def kill_and_replace_task_manager(self) -> None:
        self._task_manager.kill()
        for worker in self.python_workers():
            worker.kill()
        self._start_task_manager()

    def _start_task_manager(self) -> None:
        self._task_manager = self._java(
            "task-manager",
            "org.apache.flink.runtime.taskexecutor.TaskManagerRunner",
            f"--configDir={self.folder}",
        )

    def _java(self, name: str, main: str, *arguments: str) -> Process:
        jvm = ["-Xmx2500m", "-XX:TieredStopAtLevel=1", *_OPEN_TO_KRYO]
        return self.enter_context(
            java(self.folder / f"{name}.log", "flink", *jvm, main, *arguments)
        )


class Job:
    """A job on the cluster, seen through Flink's REST API."""

    def __init__(self, job_id: str, client: Process) -> None:
        self._path = f"jobs/{job_id}"
        self.client = client

    def state(self) -> str:
        return _rest("GET", self._path)["state"]

    def check_never_failed(self) -> None:
        self.client.check_alive()
        failures = _rest("GET", f"{self._path}/exceptions")["exceptionHistory"]["entries"]
        assert not failures, failures[-1]["stacktrace"]

    def checkpoints(self) -> dict[str, int]:
        """Counts of checkpoints, such as `completed` and `restored`."""
        return _rest("GET", f"{self._path}/checkpoints")["counts"]

    def wait_for_checkpoint(self) -> None:
        """Until one has completed that began after this call."""
        now = time.time() * 1000

        def completed() -> bool:
            self.client.check_alive()
            latest = _rest("GET", f"{self._path}/checkpoints")["latest"]["completed"]
            return latest and latest["trigger_timestamp"] > now

        wait_for(completed, "a checkpoint")

    def savepoint(self) -> str:
        """As `flink savepoint` does. With `flink stop`, Beam's source would end every window."""
        request = _rest("POST", f"{self._path}/savepoints", formatType="CANONICAL")["request-id"]
        outcome = wait_for(
            lambda: _rest("GET", f"{self._path}/savepoints/{request}").get("operation"),
            "the savepoint",
        )
        assert "location" in outcome, outcome
        return outcome["location"]

    def drain(self) -> None:
        """As `flink stop --drain` does."""
        _rest("POST", f"{self._path}/stop", drain=True)
        wait_for(lambda: self.state() == "FINISHED", "the drain")

    def checkpoint_storage(self) -> str:
        return _rest("GET", f"{self._path}/checkpoints/config")["checkpoint_storage"]

    def cancel(self) -> None:
        ended = {"CANCELED", "FAILED", "FINISHED"}
        if self.state() not in ended:
            _rest("PATCH", self._path)
            wait_for(lambda: self.state() in ended, "the job to end")


def _rest(method: str, path: str, **body: Any) -> Any:
    response = requests.request(method, f"http://{REST}/{path}", json=body or None, timeout=60)
    response.raise_for_status()
    return response.json()


def _small_jar() -> Path:
    """Something to stage in place of the whole class path, which every JVM here has already."""
    return next((JARS / "flink").glob("slf4j-api-*.jar"))
