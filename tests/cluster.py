"""A real Ray cluster on loopback, for tests and benchmarks."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from app.worker.cluster.connecting import QUIET
from benchmarks.common import free_port
from tests.cameras import wait_for

HEAD = [
    *(Path(sys.executable).with_name("ray"), "start", "--block", "--head", "--num-gpus=0"),
    *("--node-ip-address=127.0.0.1", "--include-dashboard=false", "--disable-usage-stats"),
    *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
    "--object-store-memory=80000000",
]
HEAD_VARIABLES = {
    # The head reports even that its statistics are off, unless it has no address to do so.
    "RAY_USAGE_STATS_REPORT_URL": "none",
    "RAY_health_check_period_ms": "1000",
}


@contextmanager
def running(under=()):
    """`under` is a command that runs each node."""
    # The paths of Ray's sockets must be short, which those in pytest's folders are not.
    with (
        tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp") as folder,
        closing(Cluster(Path(folder), under)) as cluster,
    ):
        yield cluster


class Cluster:
    def __init__(self, folder, under):
        self.folder, self.nodes, self._port, self._under = folder, [], free_port(), under
        self.variables = {
            "CROSSCAM_RAY_ADDRESS": f"127.0.0.1:{self._port}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
        }
        """What a command needs in order to use it."""
        # Without this file, the head asks the clouds' metadata addresses where it is running.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")

    def start_head(self, cores=0):
        options = [f"--port={self._port}", f"--temp-dir={self.folder}", f"--num-cpus={cores}"]
        return self._start([*HEAD, *options], HEAD_VARIABLES).wait()

    def start_node(self, cores=1, gpus=0, **variables):
        """Wait for it, since two that start at once choose the same socket."""
        arguments = self.variables["CROSSCAM_RAY_ADDRESS"], str(cores), str(gpus)
        script = Path(__file__).with_name("ray_node.py")
        return self._start([sys.executable, "-P", script, *arguments], variables).wait()

    def logs(self):
        files = (path for path in self.folder.glob("session_2*/logs/**/*") if path.is_file())
        return "".join(path.read_text(errors="replace") for path in files)

    def close(self):
        while self.nodes:
            self.nodes.pop().kill()

    def _start(self, command, variables):
        """A node is told nothing about the site, as on another machine."""
        kept = "CROSSCAM_CONFIG", "CROSSCAM_CACHE_DIR"
        own = {n: v for n, v in os.environ.items() if n in kept or not n.startswith("CROSSCAM_")}
        own |= QUIET | {name: v for name, v in self.variables.items() if name.startswith("RAY_")}
        own |= {"HOME": str(self.folder), "PYTHONUNBUFFERED": "1", "RAY_worker_niceness": "0"}
        own |= variables
        output = self.folder / f"node-{secrets.token_hex(4)}"
        self.nodes.append(Node([*self._under, *command], own, output))
        return self.nodes[-1]


class Node:
    def __init__(self, command, variables, output):
        with output.open("w") as file:
            self._process = psutil.Popen(
                command, env=variables, stdout=file, stderr=subprocess.STDOUT
            )
        self._output = output

    def wait(self):
        started = "Ray runtime started"
        wait_for(lambda: self._process.poll() is not None or started in self._output.read_text())
        assert self._process.poll() is None, self._output.read_text()
        return self

    def processes(self):
        is_running = self._process.poll() is None
        return [self._process, *self._process.children(recursive=True)] if is_running else []

    def running(self, name):
        """List its processes that run a task or an actor of this name."""
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                found += [process] * " ".join(process.cmdline()).startswith(f"ray::{name}")
        return found

    def kill(self):
        """As in a power cut, no process has time to tell another."""
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
