"""What a PostgreSQL table must look like in Iceberg.

It works from the server's text output, where calve reads the binary forms, so the two share no decoding.
"""

import ctypes
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any

from psycopg import Connection, sql

from harness.source import BadRow, Expected
from harness.values import TEMPORAL_TYPES, Far, from_epoch, to_epoch

# Text output depends on these.
SESSION = """
    set local DateStyle = 'ISO, MDY'; set local IntervalStyle = postgres; set local TimeZone = UTC;
    set local extra_float_digits = 3; set local bytea_output = hex; set local lc_monetary = 'C';
    set local search_path = pg_catalog
"""
DAY_US = 86_400_000_000
MOMENT = re.compile(r"(\d+)-(\d\d)-(\d\d)(?: (\d\d):(\d\d):(\d\d)(?:\.(\d+))?(?:\+00)?)?( BC)?")

_libc = ctypes.CDLL(None)
_libc.strtof.restype = ctypes.c_float


@dataclass
class Mapping:
    type: str
    parse: Callable[[str], Any]


def parse_float(text: str) -> float:
    """Rounds once. Going through a double would round twice."""
    return float(_libc.strtof(text.encode(), None))


def parse_decimal(text: str) -> Decimal:
    if not (value := Decimal(text)).is_finite():
        raise BadRow(f"a decimal cannot hold {text}")
    return value


def days_since_epoch(year: int, month: int, day: int) -> int:
    """For any year: the calendar repeats every 400 years, which are 146,097 days."""
    cycles, year_in_cycle = divmod(year, 400)
    return to_epoch("date", date(2000 + year_in_cycle, month, day)) + (cycles - 5) * 146_097


def parse_moment(type_name: str, text: str) -> date | Far:
    text = {"infinity": "9999-12-31 23:59:59.999999", "-infinity": "0001-01-01"}.get(text, text)
    if not (match := MOMENT.fullmatch(text)):
        raise ValueError(f"{text} is not a {type_name}")
    year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
    days = days_since_epoch(1 - year if match[8] else year, month, day)
    if type_name == "date":
        return from_epoch(type_name, days)
    micros = days * DAY_US + (hour * 3600 + minute * 60 + second) * 1_000_000 + int((match[7] or "").ljust(6, "0"))
    if micros >= 2**63:
        raise BadRow(f"a {type_name} cannot hold {text}")
    return from_epoch(type_name, micros)


def parse_array(element: Mapping, delimiter: str, text: str) -> list[Any]:
    if text.startswith(("[", "{{")):
        raise BadRow(f"a list cannot hold the shape of {text[:40]}")
    items = re.finditer(rf'"((?:[^"\\]|\\.)*+)"|[^{delimiter}]+', text[1:-1], re.DOTALL)
    return [
        None if item[0] == "NULL" else element.parse(item[0] if item[1] is None else re.sub(r"\\(.)", r"\1", item[1]))
        for item in items
    ]


AS_PRINTED = Mapping("string", str)
BUILT_IN = {
    "bool": Mapping("boolean", lambda text: text == "t"),
    "int2": Mapping("int", int),
    "int4": Mapping("int", int),
    "int8": Mapping("long", int),
    "oid": Mapping("long", int),
    "float4": Mapping("float", parse_float),
    "float8": Mapping("double", float),
    "bytea": Mapping("binary", lambda text: bytes.fromhex(text.removeprefix("\\x"))),
} | {name: Mapping(name, partial(parse_moment, name)) for name in TEMPORAL_TYPES}


def map_printed_type(printed: str) -> Mapping:
    """Maps the types whose modifier matters, from what format_type() prints."""
    if printed == "bit(1)":
        return Mapping("boolean", lambda text: text == "1")
    if match := re.fullmatch(r"numeric\((\d+),(-?\d+)\)", printed):
        precision, scale = int(match[1]), int(match[2])
        digits = max(precision - scale, 0) + max(scale, 0)
        if digits <= 38:
            return Mapping(f"decimal({digits},{max(scale, 0)})", parse_decimal)
    return AS_PRINTED


def map_type(session: Connection[Any], oid: int, modifier: int, in_list: bool = False) -> Mapping:
    ((name, printed, base, base_modifier, element, delimiter),) = session.execute(
        """
        select case when t.typnamespace = 'pg_catalog'::regnamespace then t.typname end, format_type(t.oid, %s),
               t.typbasetype, t.typtypmod, e.oid, e.typdelim
        from pg_type t left join pg_type e on e.typarray = t.oid where t.oid = %s
        """,
        (modifier, oid),
    )
    if base:
        return map_type(session, base, base_modifier, in_list)
    if element and not in_list:
        inner = map_type(session, element, modifier, in_list=True)
        return Mapping(f"list<{inner.type}>", partial(parse_array, inner, delimiter))
    return BUILT_IN.get(name) or map_printed_type(printed)


def read_expected(session: Connection[Any], space: str, name: str, limit: int | None = None) -> Expected:
    table = sql.Identifier(space, name)
    with session.transaction():
        session.execute(SESSION)
        columns = session.execute(
            """
            select attname, atttypid, atttypmod, attgenerated <> '', relkind = 'p'
            from pg_attribute join pg_class on pg_class.oid = attrelid
            where attrelid = %s::regclass and attnum > 0 and not attisdropped order by attnum
            """,
            (table.as_string(session),),
        ).fetchall()
        mappings = {column: map_type(session, oid, modifier) for column, oid, modifier, *_ in columns}
        # A partitioned table holds its partitions' rows, but a parent does not hold its inheritors'.
        scope = sql.SQL("" if any(partitioned for *_, partitioned in columns) else "only")
        result = session.execute(sql.SQL("select * from {} {} limit {}").format(scope, table, limit)).pgresult
    assert result is not None

    def cell(row: int, column: int, mapping: Mapping) -> Any:
        text = result.get_value(row, column)
        return None if text is None else mapping.parse(bytes(text).decode())

    return Expected(
        columns=list(mappings),
        rows=[tuple(cell(row, *column) for column in enumerate(mappings.values())) for row in range(result.ntuples)],
        types={column: mapping.type for column, mapping in mappings.items()},
        generated={column for column, _, _, generated, _ in columns if generated},
    )
