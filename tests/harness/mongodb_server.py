"""Throwaway MongoDB servers: one process, a replica set, or a sharded cluster."""

import secrets
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from pymongo import MongoClient
from pymongo.errors import PyMongoError

from harness.checkout import BUILD, Missing
from harness.server import PASSWORD, Server, run_program
from harness.wait import wait_until

Client = MongoClient[dict[str, Any]]

USUAL_VERSION = "8.0"
# Positions in a sharded cluster advance only with each shard's no-op writes, which usually come every 10 s.
FREQUENT_NOOPS = {"periodicNoopIntervalSecs": 1}


class MongoServer(Server):
    """A mongod or mongos. `settings` are its flags, and `parameters` go to --setParameter."""

    stop_signal = signal.SIGTERM
    crash_signal = signal.SIGKILL

    def __init__(
        self,
        version: str = USUAL_VERSION,
        settings: Mapping[str, object] | None = None,
        parameters: Mapping[str, object] | None = None,
        program: str = "mongod",
        key: str | None = None,
        tls: bool = False,
    ) -> None:
        self._program = BUILD / "mongodb" / version / "bin" / program
        if not self._program.exists():
            raise Missing(f"MongoDB {version} is not installed; scripts/test --all installs it")
        super().__init__(f"{program} {version}", "mongodb")
        self.version = version
        self.address = f"127.0.0.1:{self.port}"
        self.settings = dict(settings or {})
        self._parameters = {"diagnosticDataCollectionEnabled": "false", **(parameters or {})}
        self._key, self._tls = key, tls

    def _create(self) -> None:
        if self._program.name == "mongod":
            self.data.mkdir()
            self.settings = {"dbpath": self.data, "wiredTigerCacheSizeGB": 0.5} | self.settings
            if self.version < "6":
                self.settings["enableFreeMonitoring"] = "off"
        if self._key:
            key_file = self.settings["keyFile"] = self.folder / "key"
            key_file.touch(0o600)
            key_file.write_text(self._key)
        if self._tls:
            self._offer_tls()
        self.start()

    def _offer_tls(self) -> None:
        """`both` has the certificate and its key, and serves clients too."""
        key, self.both = self.folder / "server.key", self.folder / "both.pem"
        request = "req -x509 -nodes -days 2 -newkey rsa:2048 -subj /CN=calve -addext subjectAltName=IP:127.0.0.1"
        run_program("openssl", *request.split(), "-keyout", key, "-out", self.certificate)
        self.both.write_text(key.read_text() + self.certificate.read_text())
        self.settings |= {
            "tlsMode": "allowTLS",
            "tlsCertificateKeyFile": self.both,
            "tlsCAFile": self.certificate,
            "tlsAllowConnectionsWithoutCertificates": None,
        }

    def start(self) -> None:
        flags = [f"--{name}" if value is None else f"--{name}={value}" for name, value in self.settings.items()]
        flags += [f"--setParameter={name}={value}" for name, value in self._parameters.items()]
        self._launch([self._program, "--bind_ip=127.0.0.1", f"--port={self.port}", "--nounixsocket", *flags])

    def connect(self, **options: Any) -> Client:
        return MongoClient(self.address, directConnection=True, **options)

    def hello(self) -> dict[str, Any]:
        """Empty while the server does not answer."""
        try:
            with self.connect(serverSelectionTimeoutMS=200) as client:
                return client.admin.command("isMaster")
        except PyMongoError:
            return {}

    def _accepts_connections(self) -> bool:
        return bool(self.hello())


class Deployment:
    """Servers that clients reach together. `client` may do anything."""

    def __init__(self, servers: Sequence[MongoServer], secured: bool = False) -> None:
        self.servers = servers
        self.shards: dict[str, MongoServer] = {}
        self.hosts = ",".join(server.address for server in servers)
        self.secured = secured
        if secured:
            with MongoClient[Any](self.hosts) as first:
                first.admin.command("createUser", "root", pwd=PASSWORD, roles=["root"])
        login = f"root:{PASSWORD}@" if secured else ""
        self.client: Client = MongoClient(f"mongodb://{login}{self.hosts}", tz_aware=True)

    def url(self, database: str, roles: Sequence[str | Mapping[str, str]] = ("read",)) -> str:
        """For a new user who has just these roles."""
        if not self.secured:
            return f"mongodb://{self.hosts}/{database}"
        user = f"user{secrets.token_hex(4)}"
        everywhere = {"w": len(self.servers)}
        self.client[database or "admin"].command(
            "createUser", user, pwd=PASSWORD, roles=list(roles), writeConcern=everywhere
        )
        return f"mongodb://{user}:{PASSWORD}@{self.hosts}/{database}"


def initiate(servers: Sequence[MongoServer]) -> None:
    """Makes them a replica set, with the first as its primary."""
    members = [{"_id": i, "host": server.address} for i, server in enumerate(servers)]
    config = {"_id": servers[0].settings["replSet"], "members": members}
    with servers[0].connect() as client:
        client.admin.command("replSetInitiate", config | {"configsvr": "configsvr" in servers[0].settings})
    wait_until(lambda: servers[0].hello().get("ismaster"), "a primary")


@contextmanager
def replica_set(
    version: str = USUAL_VERSION,
    members: int = 1,
    secured: bool = True,
    settings: Mapping[str, object] | None = None,
    **options: Any,
) -> Iterator[Deployment]:
    key = secrets.token_hex() if secured else None
    flags = {"replSet": "calve", "oplogSize": 990, **(settings or {})}
    with ExitStack() as stack:
        servers = [stack.enter_context(MongoServer(version, flags, key=key, **options)) for _ in range(members)]
        initiate(servers)
        deployment = Deployment(servers, secured)
        with deployment.client:
            yield deployment


@contextmanager
def sharded_cluster(version: str = USUAL_VERSION) -> Iterator[Deployment]:
    """Has the shards "a" and "b"."""
    key = secrets.token_hex()
    with ExitStack() as stack:
        members: dict[str, MongoServer] = {}

        def start_set(name: str, role: str) -> str:
            flags = {"replSet": name, "oplogSize": 990, role: None}
            server = members[name] = stack.enter_context(MongoServer(version, flags, FREQUENT_NOOPS, key=key))
            initiate([server])
            return f"{name}/{server.address}"

        flags = {"configdb": start_set("config", "configsvr")}
        shards = {name: start_set(name, "shardsvr") for name in "ab"}
        deployment = Deployment([stack.enter_context(MongoServer(version, flags, program="mongos", key=key))], True)
        deployment.shards = {name: members[name] for name in shards}
        with deployment.client as client:
            for name, address in shards.items():
                client.admin.command("addShard", address, name=name)
            yield deployment
