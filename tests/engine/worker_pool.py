"""Beam's pool of Python workers, each a process that a test can kill, on the given address."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from apache_beam.portability.api import beam_fn_api_pb2_grpc
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer

STATE_CACHE_BYTES = int(os.environ.get("STATE_CACHE_MB", "100")) << 20

if __name__ == "__main__":
    # The pool starts whichever `python` is first on the path.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    pool = BeamFnExternalWorkerPoolServicer(use_process=True, state_cache_size=STATE_CACHE_BYTES)
    server = grpc.server(ThreadPoolExecutor())
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(pool, server)
    server.add_insecure_port(sys.argv[1])
    server.start()
    server.wait_for_termination()
