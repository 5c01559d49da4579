"""Throwaway PostgreSQL servers."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from harness.checkout import BUILD, Missing
from harness.wait import wait_until

DEBIAN_MAJOR = 15
# Every role's password. It is distinctive, so that any output can be searched for it.
PASSWORD = "Xq7sesame"

SETTINGS: Mapping[str, object] = {
    "listen_addresses": "127.0.0.1",
    "wal_level": "logical",
    "max_replication_slots": 32,
    "max_wal_senders": 32,
    "max_prepared_transactions": 8,
    "fsync": "off",
    "timezone": "UTC",
}


def programs_of(major: int) -> Path:
    for folder in (BUILD / "postgresql" / str(major) / "bin", Path(f"/usr/lib/postgresql/{major}/bin")):
        if (folder / "postgres").exists():
            return folder.resolve()
    raise Missing(f"PostgreSQL {major} is not installed; scripts/test installs it, given micromamba or conda")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def environment_without_libpq_settings() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("PG")}


def _server_account() -> dict[str, Any]:
    """Arguments for subprocess. PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    account = pwd.getpwnam("nobody")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


class PostgresServer:
    """A server on a free loopback port, in a temporary folder. Use it in a `with` statement.

    Over TCP it asks for PASSWORD by SCRAM, unless `hba` gives other rules. The harness itself comes in through a
    socket in the folder, whatever those rules are. With `tls`, `certificate` is a self-signed one for "localhost".
    """

    def __init__(
        self,
        major: int = DEBIAN_MAJOR,
        settings: Mapping[str, object] | None = None,
        tls: bool = False,
        hba: Sequence[str] = ("host all all 127.0.0.1/32 scram-sha-256",),
    ) -> None:
        self.major = major
        self.programs = programs_of(major)
        self.settings = {**SETTINGS, **(settings or {})}
        self.hba = list(hba)
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="calve-postgres-"))
        self.data = self.folder / "data"
        self.log = self.folder / "log"
        self.certificate = self.folder / "server.crt"
        self._tls = tls
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self._create()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    def _create(self) -> None:
        if account := _server_account():
            os.chown(self.folder, account["user"], account["group"])
        self.run_as_server(
            self.programs / "initdb", "-D", self.data, "-U", "postgres", "-E", "UTF8", "--locale=C.UTF-8", "--no-sync"
        )
        if self._tls:
            key = self.folder / "server.key"
            request = "req -x509 -nodes -days 2 -newkey rsa:2048 -subj /CN=localhost"
            self.run_as_server("openssl", *request.split(), "-keyout", key, "-out", self.certificate)
            self.settings |= {"ssl": "on", "ssl_cert_file": self.certificate, "ssl_key_file": key}
        self.start()
        self.psql(f"alter role postgres password '{PASSWORD}'")

    def run_as_server(self, *command: str | Path) -> None:
        """Runs a program as the user that owns the server's files."""
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **_server_account())
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")

    def start(self) -> None:
        """Starts with the present `settings` and `hba`, and waits until connections are accepted."""
        (self.data / "pg_hba.conf").write_text(
            "\n".join(["local all all trust", "local replication all trust", *self.hba, ""])
        )
        settings = {**self.settings, "port": self.port, "unix_socket_directories": self.folder}
        # Not on the command line, which would override ALTER SYSTEM.
        (self.data / "postgresql.conf").write_text("".join(f"{name} = '{value}'\n" for name, value in settings.items()))
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [self.programs / "postgres", "-D", self.data],
                cwd=self.folder,
                env=environment_without_libpq_settings(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **_server_account(),
            )
        wait_until(self._is_ready, f"PostgreSQL {self.major} to start")

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def _is_ready(self) -> bool:
        if not self.is_running:
            raise RuntimeError(f"PostgreSQL {self.major} did not start:\n{self.log.read_text(errors='replace')}")
        probe: list[str | Path] = [self.programs / "pg_isready", "-q", "-d", self.admin_dsn()]
        return subprocess.run(probe, env=environment_without_libpq_settings()).returncode == 0

    def stop(self, crash: bool = False) -> None:
        """With `crash`, there is no shutdown checkpoint, so the next start goes through recovery."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait(timeout=120)
            self._process = None

    def restart(self, settings: Mapping[str, object] | None = None, crash: bool = False) -> None:
        self.stop(crash)
        self.settings |= settings or {}
        self.start()

    def url(self, database: str, user: str = "postgres", password: str | None = PASSWORD) -> str:
        login = quote(user, safe="") + ("" if password is None else ":" + quote(password, safe=""))
        return f"postgres://{login}@127.0.0.1:{self.port}/{quote(database, safe='')}"

    def admin_dsn(self, database: str = "postgres") -> str:
        return f"postgres://postgres@{quote(str(self.folder), safe='')}:{self.port}/{quote(database, safe='')}"

    def psql(self, script: str, database: str = "postgres") -> str:
        """Runs a script as the superuser, and gives its unaligned output."""
        done = subprocess.run(
            [self.programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-d", self.admin_dsn(database)],
            input=script,
            capture_output=True,
            encoding="utf-8",
            env=environment_without_libpq_settings() | {"PGCLIENTENCODING": "UTF8"},
        )
        if done.returncode:
            raise RuntimeError(f"psql failed:\n{done.stderr}")
        return done.stdout.strip()
