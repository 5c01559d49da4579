"""What every throwaway server has: a port, a folder and a process."""

import shutil
import signal
import socket
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from harness.wait import wait_until

# Every user's password. It is distinctive, so that any output can be searched for it.
PASSWORD = "Xq7sesame"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def run_program(*command: str | Path, **options: Any) -> None:
    """`options` are those of subprocess."""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


def make_certificate(key: Path, certificate: Path, **options: Any) -> None:
    """A self-signed one for "localhost"."""
    request = "req -x509 -nodes -days 2 -newkey rsa:2048 -subj /CN=localhost"
    run_program("openssl", *request.split(), "-keyout", key, "-out", certificate, **options)


class Server(ABC):
    """A server on a free loopback port, in a temporary folder. Use it in a `with` statement."""

    stop_signal: int
    crash_signal: int
    settings: dict[str, object]

    def __init__(self, name: str, scheme: str) -> None:
        self.name = name
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"calve-{scheme}-"))
        self.data = self.folder / "data"
        self.log = self.folder / "log"
        self.certificate = self.folder / "server.crt"
        self._scheme = scheme
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def _create(self) -> None:
        """Fills the folder, and starts the server for the first time."""

    @abstractmethod
    def _accepts_connections(self) -> bool: ...

    @abstractmethod
    def start(self) -> None:
        """Starts with the present `settings`, and waits until connections are accepted."""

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

    def _launch(self, command: Sequence[str | Path], **options: Any) -> None:
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)
        wait_until(self._is_ready, f"{self.name} to start")

    def _is_ready(self) -> bool:
        if not self.is_running:
            raise RuntimeError(f"{self.name} did not start:\n{self.log.read_text(errors='replace')}")
        return self._accepts_connections()

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def stop(self, crash: bool = False) -> None:
        """With `crash`, nothing is closed in order, so the next start goes through recovery."""
        if self._process:
            self._process.send_signal(self.crash_signal if crash else self.stop_signal)
            self._process.wait(timeout=120)
            self._process = None

    def restart(self, settings: Mapping[str, object] | None = None, crash: bool = False) -> None:
        self.stop(crash)
        self.settings |= settings or {}
        self.start()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """The server's main process answers nothing meanwhile, and closes no connection."""
        assert self._process
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _url(self, database: str, user: str, password: str | None) -> str:
        login = quote(user, safe="") + ("" if password is None else ":" + quote(password, safe=""))
        return f"{self._scheme}://{login}@127.0.0.1:{self.port}/{quote(database, safe='')}"
