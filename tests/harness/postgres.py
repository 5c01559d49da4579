"""A database of its own on a PostgreSQL server."""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import psycopg
from psycopg import sql

from harness.postgres_oracle import read_expected
from harness.postgres_server import PostgresServer
from harness.server import PASSWORD
from harness.source import Expected, Source
from harness.values import Row, TableName, split_name
from harness.wait import wait_until

_numbers = itertools.count(1)


class PostgresDatabase(Source):
    """Use it in a `with` statement, which ends by dropping it with its slots and roles.

    `options` follow CREATE DATABASE, as "encoding 'LATIN1' locale 'C' template template0".
    """

    kind = "postgresql"
    schema = "public"

    def __init__(self, server: PostgresServer, name: str | None = None, options: str = "") -> None:
        self.server = server
        self.name = name or f"test{next(_numbers)}"
        self.url = server.url(self.name)
        self._options = options
        self._sessions: list[psycopg.Connection[Row]] = []
        self._main: psycopg.Connection[Row] | None = None
        self._roles: list[str] = []

    def __enter__(self) -> Self:
        self.server.psql(f"create database {sql.Identifier(self.name).as_string()} {self._options}")
        return self

    def __exit__(self, *_: object) -> None:
        for session in self._sessions:
            session.close()
        if not self.server.is_running:
            return
        with psycopg.connect(self.server.admin_dsn(), autocommit=True) as admin:
            # A slot stays in use for a moment after its reader was killed.
            slots = "from pg_replication_slots where database = %s"
            admin.execute(f"select pg_terminate_backend(active_pid) {slots}", (self.name,))
            wait_until(lambda: not admin.execute(f"select {slots} and active", (self.name,)).rowcount, "idle slots")
            admin.execute(f"select pg_drop_replication_slot(slot_name) {slots}", (self.name,))
            admin.execute(sql.SQL("drop database if exists {} with (force)").format(sql.Identifier(self.name)))
            for role in self._roles:
                admin.execute(sql.SQL("drop role if exists {}").format(sql.Identifier(role)))

    def connect(self, autocommit: bool = False) -> psycopg.Connection[Row]:
        """Another session of the superuser, for holding a transaction open. It is closed with the database."""
        dsn = self.server.admin_dsn(self.name)
        self._sessions.append(
            psycopg.connect(dsn, autocommit=autocommit, client_encoding="UTF8", prepare_threshold=None)
        )
        return self._sessions[-1]

    def _session(self) -> psycopg.Connection[Row]:
        """The main session, which is opened again if the server was restarted or ended it."""
        try:
            if self._main:
                self._main.execute("")
                return self._main
        except psycopg.OperationalError:
            pass
        self._main = self.connect(autocommit=True)
        return self._main

    def execute(self, statements: str, parameters: Sequence[Any] | None = None) -> None:
        self._session().execute(statements, parameters)

    def query(self, statement: str, parameters: Sequence[Any] | None = None) -> list[Row]:
        return self._session().execute(statement, parameters).fetchall()

    def tables(self) -> list[tuple[str, str]]:
        return sorted(
            self.query("""
                select nspname, relname from pg_class join pg_namespace on pg_namespace.oid = relnamespace
                where relkind in ('r', 'p') and not relispartition and nspname !~ '^(pg_|information_schema$)'
            """)
        )

    def expected(self, table: TableName) -> Expected:
        return read_expected(self._session(), *split_name(table))

    def types(self, table: TableName) -> dict[str, str]:
        """The Iceberg type of each column, without reading any row."""
        return read_expected(self._session(), *split_name(table), limit=0).types

    def create_role(self, name: str, attributes: str = "replication", password: str = PASSWORD) -> str:
        """Creates a role that can log in, and gives its URL for this database."""
        statement = sql.SQL("create role {} login password {} {}")
        self._session().execute(statement.format(sql.Identifier(name), password, sql.SQL(attributes)))
        self._roles.append(name)
        return self.server.url(self.name, name, password)

    def slots(self) -> list[str]:
        found = self.query("select slot_name from pg_replication_slots where database = current_database()")
        return sorted(name for (name,) in found)

    def publications(self) -> list[str]:
        return sorted(name for (name,) in self.query("select pubname from pg_publication"))
