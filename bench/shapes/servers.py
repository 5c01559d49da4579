"""The servers of all trials. Each starts when it is first needed."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from bench.shapes.data import Data
from bench.shapes.ends import LakeTarget, Source, Target
from bench.shapes.kafka import Kafka
from bench.shapes.mongodb import MongoDb
from bench.shapes.sql import MySql, Postgres
from harness.api import Api, Client
from harness.calve import Calve
from harness.kafka import Broker
from harness.kafka_replica import KafkaReplica
from harness.lake import Lake
from harness.mongodb import MongoDatabase
from harness.mongodb_server import Deployment, replica_set
from harness.mysql import MySqlDatabase
from harness.mysql_server import MySqlServer
from harness.postgres import PostgresDatabase
from harness.postgres_server import PostgresServer

KINDS = ("postgres", "mysql", "mongodb", "kafka")
# Calve's own CPU and memory are judged, so most servers are not durable.
POSTGRES_SETTINGS = {"shared_buffers": "512MB", "max_wal_size": "4GB", "autovacuum": "off"}
# DDL waits a tenth of a second for the log unless each commit flushes it, as by default.
MYSQL_SETTINGS = {
    "innodb_buffer_pool_size": "1G",
    "innodb_redo_log_capacity": "1G",
    "sync_binlog": 0,
    "innodb_flush_log_at_trx_commit": 1,
}


class Servers:
    """They end with `stack`."""

    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self._stack, self._folder = stack, folder
        self.trials = folder / "trials"  # which MySQL and the API may read and write
        self.trials.mkdir()

    @cached_property
    def _postgres(self) -> PostgresServer:
        return self._stack.enter_context(PostgresServer(settings=POSTGRES_SETTINGS, tls=True))

    @cached_property
    def _mysql(self) -> MySqlServer:
        settings = MYSQL_SETTINGS | {"secure_file_priv": self.trials}
        return self._stack.enter_context(MySqlServer.quick("mysql8.4-gtid", settings, tls=True))

    @cached_property
    def _mongodb(self) -> Deployment:
        return self._stack.enter_context(replica_set(settings={"wiredTigerCacheSizeGB": 2}, tls=True))

    @cached_property
    def _kafka(self) -> Broker:
        return self._stack.enter_context(Broker())

    @cached_property
    def api(self) -> Client:
        root = Api(self._stack.enter_context(Calve(self._folder / "server"))).start().set_up()
        root.call("PUT", "/settings", {"lake_folders": [str(self.trials)]})
        return root

    def _end(self, kind: str, data: Data, trial: ExitStack, is_source: bool) -> Postgres | MySql | MongoDb | Kafka:
        has_tls = data.shape.has_tls
        if kind == "postgres":
            return Postgres(trial.enter_context(PostgresDatabase(self._postgres)), has_tls)
        if kind == "mysql":
            trial.callback(self._mysql.purge_logs)
            return MySql(trial.enter_context(MySqlDatabase(self._mysql)), has_tls)
        if kind == "mongodb":
            roles = ["read" if is_source else "readWrite"]
            return MongoDb(trial.enter_context(MongoDatabase(self._mongodb, roles)), has_tls)
        return Kafka(trial.enter_context(KafkaReplica(self._kafka, "")), has_tls, data.tables if is_source else None)

    def source(self, kind: str, data: Data, trial: ExitStack) -> Source:
        """It is removed with `trial`, and so is a target."""
        return self._end(kind, data, trial, is_source=True)

    def target(self, kind: str, data: Data, trial: ExitStack) -> Target:
        if kind == "lake":
            return LakeTarget(Lake(data.folder / "lake"))
        return self._end(kind, data, trial, is_source=False)
