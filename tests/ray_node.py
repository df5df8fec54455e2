"""Run a worker node as `ray start` does, but without aiming a socket at 8.8.8.8 first."""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

if __name__ == "__main__":
    address, cores, gpus = sys.argv[1:]
    parameters = RayParams(
        gcs_address=address,
        num_cpus=int(cores),
        num_gpus=int(gpus),
        node_ip_address="127.0.0.1",
        object_store_memory=80_000_000,
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
        include_log_monitor=False,
    )
    node = Node(parameters, head=False)
    print("Ray runtime started", flush=True)
    signal.pause()
