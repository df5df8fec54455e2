"""A real PostgreSQL server with pgvector, on loopback, for tests and benchmarks."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path

import psycopg

from benchmarks.common import free_port
from storage.store import Store

OWNER = "crosscam"
"""It owns the databases and is no superuser, as on a well-run site."""
QUICK = {"fsync": "off", "autovacuum": "off", "scram_iterations": 1}


@cache
def find_programs():
    """Return the folder of a PostgreSQL that has pgvector, if there is one."""
    for path in (Path(sys.prefix, "postgresql/bin"), None):
        if program := shutil.which("pg_config", path=path):
            places = subprocess.check_output([program, "--bindir", "--sharedir"], text=True)
            programs, shared = map(Path, places.splitlines())
            if (shared / "extension/vector.control").exists():
                return programs
    return None


@contextmanager
def running(**settings):
    with (
        # Only their owner may enter pytest's own folders.
        tempfile.TemporaryDirectory(prefix="crosscam-postgres-") as folder,
        closing(Server(Path(folder), QUICK | settings)) as server,
    ):
        server.start()
        server.set_up()
        yield server


class Server:
    def __init__(self, folder, settings):
        self.port, self.password, self._process = free_port(), secrets.token_hex(12), None
        self._folder, self._settings, self._numbers = folder, settings, count()
        self._spent, self._as_user = None, {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._as_user |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        (folder / "password").write_text(self.password)
        (folder / "password").chmod(0o644)
        options = ["--no-sync", "--encoding=UTF8", "--locale=C", "--username=postgres"]
        options += ["--auth=scram-sha-256", "--pwfile=password"]
        command = [find_programs() / "initdb", "data", *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._as_user)

    def url(self, database, user=OWNER):
        return f"postgresql://{user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def run(self, statement, database="postgres"):
        """Run a statement as the superuser."""
        with psycopg.connect(self.url(database, "postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def start(self):
        place = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        options = [f"--{name}={value}" for name, value in (self._settings | place).items()]
        with (self._folder / "log").open("a") as log:
            command = [find_programs() / "postgres", "-D", "data", *options]
            self._process = subprocess.Popen(command, stderr=log, **self._as_user)
        while self._process.poll() is None:
            with suppress(psycopg.OperationalError):
                return self.run("SELECT 1")
            time.sleep(0.05)
        raise RuntimeError((self._folder / "log").read_text())

    def set_up(self):
        self.run(f"CREATE ROLE {OWNER} LOGIN PASSWORD '{self.password}'")
        self.run(f"CREATE DATABASE bare OWNER {OWNER}")
        self.run("CREATE EXTENSION vector", "bare")
        self.run(f"CREATE DATABASE migrated OWNER {OWNER} TEMPLATE bare")
        Store(self._folder / "store", self.url("migrated")).close()

    def new_database(self, template="migrated", options=""):
        """The template `bare` has only pgvector, and `template0` not even that."""
        name = f"site{next(self._numbers)}"
        copied = f"TEMPLATE {template} STRATEGY file_copy"
        self.run(f"CREATE DATABASE {name} OWNER {OWNER} {copied} {options}")
        return self.url(name)

    def drop(self, url):
        """Each goes one call late, because waiting for its connections to end is slow."""
        if self._spent:
            self.run(f"DROP DATABASE {self._spent} WITH (FORCE)")
        self._spent = url.rpartition("/")[2]
        own = f"pg_stat_activity WHERE datname = '{self._spent}'"
        self.run(f"SELECT pg_terminate_backend(pid) FROM {own}")

    def close(self):
        if self._process:
            self._process.send_signal(signal.SIGINT)
            self._process.wait()
