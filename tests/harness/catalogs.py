"""Lakes on S3, and the catalogs that they stand behind. A test file imports the fixtures that it needs."""

import json
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest
from pyiceberg.catalog import Catalog, load_catalog

from harness.calve import Calve, Json, Task
from harness.checkout import BUILD, Missing
from harness.lake import Lake
from harness.postgres import PostgresDatabase
from harness.proxy import Answer, Proxy, Request
from harness.readers import java_command, java_environment
from harness.s3 import ACCESS_KEY, SECRET_KEY, Bucket, S3Server
from harness.server import PASSWORD, Server
from harness.values import TableName

# They are reached only where a catalog cannot commit everything at once.
CATALOG_FAULTS = [
    "intent.tables_reserved",
    "intent.recorded",
    "commit.table_landed",
    "intent.fulfilled",
    "intent.settled",
]
TRANSACTIONS = "POST /v1/{prefix}/transactions/commit"

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # for the readers in this process


class RemoteLake(Lake):
    """A lake in a bucket. Calve reaches the catalog with `keys`, and Iceberg's libraries with `properties`."""

    def __init__(self, bucket: Bucket, keys: Json, properties: Mapping[str, str], **for_java: str) -> None:
        super().__init__(Path())
        self.bucket = bucket
        self.url = f"{bucket.url}/lake"
        self.keys = keys
        self.storage = bucket.server.storage()
        self.s3 = bucket.server.properties()
        self._properties = {**self.s3, **properties}
        self._for_java = for_java

    def target(self) -> Json:
        """A task file's `target`."""
        return {"url": self.url, "catalog": self.keys, "storage": self.storage}

    def task(self, calve: Calve, source: str) -> Task:
        return Task(calve, source, self.url).configure(target=self.target())

    def flags(self) -> list[str]:
        """What a command needs that is given no task file."""
        sections = {"catalog": self.keys, "storage": self.storage}
        settings = [f"target.{name}.{key}={value}" for name, keys in sections.items() for key, value in keys.items()]
        return [self.url, *(word for setting in settings for word in ("--set", setting))]

    def exists(self) -> bool:
        return True

    def _open_catalog(self) -> Catalog:
        return load_catalog("calve", **self._properties)

    def tables(self) -> list[tuple[str, str]]:
        """Without the blank ones, which stand for no table."""
        return [table for table in super().tables() if "calve.blank" not in self.table(table).properties]

    def java_catalog(self) -> dict[str, str]:
        return self._properties | {"io-impl": "org.apache.iceberg.aws.s3.S3FileIO"} | self._for_java

    def duckdb_path(self, table: TableName) -> str:
        return self.table(table).metadata_location

    def files(self, table: TableName) -> set[str]:
        """All that lie in its location."""
        prefix = self.table(table).location().removeprefix(f"{self.bucket.url}/") + "/"
        return {f"{self.bucket.url}/{key}" for key in self.bucket.sizes(prefix)}


def sqlite_lake(bucket: Bucket, file: Path) -> RemoteLake:
    keys = {"type": "sql", "uri": str(file)}
    properties = {"type": "sql", "uri": f"sqlite:///{file}"}
    return RemoteLake(bucket, keys, properties, type="jdbc", uri=f"jdbc:sqlite:{file}", warehouse=bucket.url)


class PostgresLake(RemoteLake):
    def __init__(self, bucket: Bucket, database: PostgresDatabase) -> None:
        uri = "postgresql+psycopg:" + database.url.partition(":")[2]
        jdbc = f"jdbc:postgresql://127.0.0.1:{database.server.port}/{database.name}?user=postgres&password={PASSWORD}"
        properties = {"type": "sql", "uri": uri, "init_catalog_tables": "false"}
        keys = {"type": "sql", "uri": database.url}
        super().__init__(bucket, keys, properties, type="jdbc", uri=jdbc, warehouse=bucket.url)
        self._database = database

    def exists(self) -> bool:
        return self._database.value("select to_regclass('iceberg_tables')") is not None


# ---- REST ----


class RestServer(Server):
    """Iceberg's own handlers, in java/RestCatalog.java. Each bucket of the store is a warehouse."""

    stop_signal = signal.SIGTERM
    crash_signal = signal.SIGKILL

    def __init__(self, store: S3Server) -> None:
        if not (BUILD / "java-catalogs").is_dir():
            raise Missing("Iceberg's Java library for S3 is not installed; scripts/test installs it")
        super().__init__("the REST catalog", "rest")
        self.store = store
        self.url = f"http://127.0.0.1:{self.port}"

    def _create(self) -> None:
        self.start()

    def start(self) -> None:
        arguments = [str(self.port), json.dumps(self.store.properties())]
        self._launch([*java_command("RestCatalog.java"), *arguments], env=java_environment())

    def _accepts_connections(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def json_answer(content: Any, status: int = 200) -> Answer:
    return Answer(status, json.dumps(content).encode(), {"Content-Type": "application/json"})


def rest_error(status: int, message: str) -> Answer:
    return json_answer({"error": {"message": message, "type": "Refusal", "code": status}}, status)


def is_commit(request: Request) -> bool:
    """Of one table or of many, in a REST catalog."""
    return request.method == "POST" and b'"requirements"' in request.body


class RestProxy(Proxy):
    """What Calve sees of the REST catalog. Unless `transactions`, the server seems to have none."""

    def __init__(self, server: RestServer, transactions: bool = True) -> None:
        super().__init__(server.url)
        self.transactions = transactions

    def forward(self, request: Request) -> Answer | None:
        if not self.transactions and "/transactions/" in request.path:
            return rest_error(406, "There are no transactions")
        answer = super().forward(request)
        if answer and answer.status == 200 and not self.transactions and request.path.startswith("/v1/config"):
            config = json.loads(answer.body)
            config["endpoints"].remove(TRANSACTIONS)
            return json_answer(config)
        return answer


def rest_lake(bucket: Bucket, server: RestServer, proxy: Proxy | None = None) -> RemoteLake:
    keys = {"type": "rest", "uri": server.url, "warehouse": bucket.name}
    return RemoteLake(bucket, keys | {"uri": (proxy or server).url}, keys)


# Each test file that imports a fixture gets its own copy, so the server is kept with the session.
_SHARED = pytest.StashKey[RestServer]()


@pytest.fixture
def rest_server(request: pytest.FixtureRequest, s3_server: S3Server) -> RestServer:
    """The session's, started on first use."""
    config = request.config
    if _SHARED not in config.stash:
        config.stash[_SHARED] = RestServer(s3_server).__enter__()
        config.add_cleanup(config.stash[_SHARED].__exit__)
    return config.stash[_SHARED]


@pytest.fixture
def rest(rest_server: RestServer) -> Iterator[RestProxy]:
    with RestProxy(rest_server) as proxy:
        start = rest_server.log.stat().st_size
        yield proxy
        print(f"The catalog's log:\n{rest_server.log.read_bytes()[start:][:5000].decode(errors='replace')}")


# ---- Glue ----


class GlueStandIn(Proxy):
    """moto's imitation of Glue, empty. moto ignores the version id of an update, so this compares it, as Glue does."""

    def __init__(self) -> None:
        from moto.glue.models import glue_backends  # it takes seconds to import
        from moto.server import ThreadedMotoServer

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        for account in glue_backends.values():
            account.reset()
        self._moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        self._moto.start()
        self.moto_url = f"http://127.0.0.1:{self._moto.get_host_and_port()[1]}"
        self._turn = threading.Lock()
        super().__init__(self.moto_url)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._moto.stop()

    def _version(self, request: Request, update: Json) -> str | None:
        name = json.dumps({"DatabaseName": update["DatabaseName"], "Name": update["TableInput"]["Name"]})
        headers = request.headers | {"x-amz-target": "AWSGlue.GetTable"}
        answer = super().forward(Request("POST", "/", headers, name.encode()))
        return json.loads(answer.body)["Table"]["VersionId"] if answer and answer.status == 200 else None

    def forward(self, request: Request) -> Answer | None:
        with self._turn:
            update = json.loads(request.body) if glue_action(request) == "UpdateTable" else {}
            if "VersionId" in update and self._version(request, update) not in (None, update["VersionId"]):
                return json_answer({"__type": "ConcurrentModificationException", "Message": "Outdated"}, 400)
            return super().forward(request)


def glue_action(request: Request) -> str:
    return request.headers.get("x-amz-target", "").removeprefix("AWSGlue.")


def glue_lake(bucket: Bucket, glue: GlueStandIn) -> RemoteLake:
    login = {
        "glue.region": bucket.server.region,
        "glue.access-key-id": ACCESS_KEY,
        "glue.secret-access-key": SECRET_KEY,
    }
    return RemoteLake(
        bucket, {"type": "glue", "uri": glue.url}, {"type": "glue", "glue.endpoint": glue.moto_url} | login
    )


@pytest.fixture
def glue() -> Iterator[GlueStandIn]:
    with GlueStandIn() as stand_in:
        yield stand_in


ONE_BY_ONE = "rest without transactions"


@pytest.fixture
def lake(request: pytest.FixtureRequest, bucket: Bucket) -> RemoteLake:
    kind, fixture = getattr(request, "param", ONE_BY_ONE), request.getfixturevalue
    if kind == "glue":
        return glue_lake(bucket, fixture("glue"))
    fixture("rest").transactions = kind == "rest"
    return rest_lake(bucket, fixture("rest_server"), fixture("rest"))
