"""A database of its own on a MySQL or MariaDB server."""

import itertools
import os
from collections.abc import Sequence
from typing import Any, Self

from harness.mysql_oracle import quote_name, read_expected
from harness.mysql_server import USER, MySqlServer, Session
from harness.server import PASSWORD
from harness.source import Expected, Source
from harness.values import Row, TableName, split_name

_numbers = itertools.count(1)


class MySqlDatabase(Source):
    """Use it in a `with` statement, which ends by dropping it. After a failover, assign the new `server`."""

    def __init__(self, server: MySqlServer, name: str | None = None) -> None:
        self.server = server
        self.kind = server.kind
        self.name = self.schema = name or f"test{next(_numbers)}"
        self.url = server.url(self.name)
        self._sessions: list[Session] = []

    def __enter__(self) -> Self:
        self.server.run(f"create database {quote_name(self.name)}")
        return self

    def __exit__(self, *_: object) -> None:
        for session in self._sessions:
            session.close()
        if self.server.is_running:
            # A prepared transaction outlives its session, and keeps its locks.
            for prepared in self.server.run("xa recover"):
                self.server.run(f"xa rollback '{os.fsdecode(prepared[-1])}'")
            self.server.run(f"set foreign_key_checks = 0; drop database if exists {quote_name(self.name)}")

    def connect(self, autocommit: bool = False) -> Session:
        """Another session of the administrator, for holding a transaction open. It is closed with the database."""
        self._sessions.append(self.server.connect(self.name, autocommit))
        return self._sessions[-1]

    def execute(self, statements: str, parameters: Sequence[Any] | None = None) -> None:
        """DDL commits what came before it. Session settings end with the call."""
        with self.server.connect(self.name, autocommit=False) as session:
            session.execute(statements, parameters)
            session.commit()

    def run(self, script: str | bytes) -> None:
        """As `execute`, but each statement commits by itself unless the script begins a transaction."""
        self.server.run(script, self.name)

    def query(self, statement: str, parameters: Sequence[Any] | None = None) -> list[Row]:
        with self.server.connect(self.name) as session:
            return session.query(statement, parameters)

    def select_command(self, table: str) -> list[str]:
        """The server's own client, printing the table as it arrives over plain TCP."""
        login = ["-h127.0.0.1", f"-P{self.server.port}", f"-u{USER}"]
        if self.server.is_mysql_since(8):
            login += ["--ssl-mode=disabled", "--get-server-public-key"]
        query = f"select * from {quote_name(table)}"
        client = ["env", f"MYSQL_PWD={PASSWORD}", str(self.server.programs / "mysql"), "--no-defaults"]
        return [*client, *login, "--quick", "-e", query, self.name]

    def tables(self) -> list[tuple[str, str]]:
        found = self.query("show full tables")
        return sorted((self.name, name) for name, kind in found if kind in ("BASE TABLE", "SYSTEM VERSIONED"))

    def expected(self, table: TableName, limit: int | None = None) -> Expected:
        with self.server.connect() as session:
            return read_expected(session, *split_name(table), limit)

    def types(self, table: TableName) -> dict[str, str]:
        """The Iceberg type of each column, without reading any row."""
        return self.expected(table, limit=0).types
