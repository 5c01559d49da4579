"""What a MySQL or MariaDB table must look like in Iceberg.

It works from the text that the server prints, where calve reads the binary protocol and the binary log, so the two
share no decoding. The server also converts every character set.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from harness.mysql_server import Session
from harness.source import BadRow, Expected

BINARY_TYPES = {"binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector"}
SHAPES = {"geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon"}
SHAPES |= {"geometrycollection", "geomcollection"}


@dataclass
class Mapping:
    type: str
    parse: Callable[[str], Any]
    printer: str = "{}"  # the SQL that prints the column


def quote_name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def parse_datetime(text: str) -> datetime | None:
    if not text.strip("0-:. "):
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise BadRow(f"{text} is not in the calendar") from None


def parse_date(text: str) -> date | None:
    return (moment := parse_datetime(text)) and moment.date()


def parse_timestamp(text: str) -> datetime | None:
    return (moment := parse_datetime(text)) and moment.replace(tzinfo=UTC)


AS_PRINTED = Mapping("string", str)
BY_NAME = {
    # A FLOAT prints with only six digits, or its declared scale. Its product with a double prints exactly.
    "float": Mapping("float", float, "{} * 1e0"),
    "double": Mapping("double", float, "{} * 1e0"),
    "date": Mapping("date", parse_date),
    "datetime": Mapping("timestamp", parse_datetime),
    "timestamp": Mapping("timestamptz", parse_timestamp),
    **dict.fromkeys(["tinyint", "smallint", "mediumint", "year"], Mapping("int", int)),
    **dict.fromkeys(BINARY_TYPES | SHAPES, Mapping("binary", bytes.fromhex, "hex(cast({} as binary))")),
}


def map_type(name: str, declared: str, precision: int, scale: int) -> Mapping:
    if name == "int":
        return Mapping("long" if "unsigned" in declared else "int", int)
    if name == "bigint":
        return Mapping("decimal(20,0)", Decimal) if "unsigned" in declared else Mapping("long", int)
    if name == "decimal" and precision <= 38:
        return Mapping(f"decimal({precision},{scale})", Decimal)
    if name == "bit" and precision == 1:
        return Mapping("boolean", lambda text: text == "1", "{} + 0")
    if name == "bit":
        return Mapping("string", lambda text: f"{int(text):0{precision}b}", "cast({} as unsigned)")
    return BY_NAME.get(name, AS_PRINTED)


def read_expected(session: Session, space: str, name: str, limit: int | None = None) -> Expected:
    """The session is spent afterwards: it gives every value as text."""
    session.execute("set time_zone = '+00:00', sql_mode = ''")
    columns = session.query(
        """
        select column_name, data_type, column_type, numeric_precision, numeric_scale, generation_expression <> ''
        from information_schema.columns where table_schema = %s and table_name = %s order by ordinal_position
        """,
        (space, name),
    )
    mappings = {column: map_type(*description) for column, *description, _ in columns}
    printers = ", ".join(mapping.printer.format(quote_name(column)) for column, mapping in mappings.items())
    session.connection.decoders = {}
    ending = "" if limit is None else f" limit {limit}"
    rows = session.query(f"select {printers} from {quote_name(space)}.{quote_name(name)}{ending}")

    def cell(text: str | bytes | None, mapping: Mapping) -> Any:
        return None if text is None else mapping.parse(text if isinstance(text, str) else text.decode())

    return Expected(
        columns=list(mappings),
        rows=[tuple(map(cell, row, mappings.values())) for row in rows],
        types={column: mapping.type for column, mapping in mappings.items()},
        generated={column for column, *_, generated in columns if generated},
    )
