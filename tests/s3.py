"""A real S3 server, SeaweedFS, with every port on loopback."""

import json
import secrets
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from benchmarks.common import free_port

BUCKET = "media"
PARTS = "master", "volume", "filer", "s3"


def find_seaweedfs():
    return shutil.which("weed", path=Path(sys.prefix, "seaweedfs/bin")) or shutil.which("weed")


class Server:
    def __init__(self, folder):
        self.access_key, self.secret_key = secrets.token_hex(8), secrets.token_hex(16)
        ports = self._ports = set()
        while len(ports) < 2 * len(PARTS):
            ports.add(free_port())
        names = [f"{part}.port{kind}" for part in PARTS for kind in ("", ".grpc")]
        options = dict(zip(names, ports, strict=True))
        self.endpoint, self._numbers = f"http://127.0.0.1:{options['s3.port']}", count()
        keys = {"accessKey": self.access_key, "secretKey": self.secret_key}
        identity = {"name": "crosscam", "credentials": [keys], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options |= {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false"}
        options |= {"dir": ".", "s3": "true", "s3.config": "s3.json", "s3.port.iceberg": 0}
        options |= {"filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"}
        options |= {"master.peers": "none", "volume.minFreeSpace": "100MiB"}
        options |= {"master.volumeSizeLimitMB": 1024, "volume.max": 20}
        self._log = folder / "log"
        with self._log.open("w") as log:
            command = [find_seaweedfs(), "server", *(f"-{k}={v}" for k, v in options.items())]
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        self.client = Session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=self.endpoint,
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            config=Config(retries={"total_max_attempts": 1}),
        )

    def set_up(self):
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(BotoCoreError, ClientError):
                with suppress(self.client.exceptions.BucketAlreadyOwnedByYou):
                    self.client.create_bucket(Bucket=BUCKET)
                for _ in range(2):  # The second write waits out the server's first 15 seconds.
                    self.client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
                return
            time.sleep(0.2)
        raise RuntimeError(self._log.read_text())

    def new_url(self):
        return f"s3://{BUCKET}/site{next(self._numbers)}"

    def keys(self, url):
        prefix = url.removeprefix(f"s3://{BUCKET}/") + "/"
        listed = self.client.list_objects_v2(Bucket=BUCKET, Prefix=prefix)
        return {each["Key"].removeprefix(prefix) for each in listed.get("Contents", ())}

    @contextmanager
    def frozen(self):
        """It takes connections and answers none, which is the worst kind of outage."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def close(self):
        self.process.kill()
        self.process.wait()
        for port in self._ports:  # No option moves these.
            for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                leftover.unlink()
