"""The benchmarks' tables. Their values are random, from a fixed seed."""

from dataclasses import dataclass, replace

INSERTS, UPDATES, DELETES = 1000, 800, 200  # in each transaction of a backlog


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    value: str  # SQL, in which `n` is the row's number


@dataclass(frozen=True)
class Workload:
    table: str
    key: Column
    others: tuple[Column, ...]

    def select(self, first: str, last: str, step: int = 1) -> str:
        values = ", ".join(column.value for column in (self.key, *self.others))
        return f"select {values} from generate_series({first}, {last}, {step}) n"

    def _insert(self, first: str, last: str) -> str:
        return f"insert into {self.table} {self.select(first, last)}"

    def load(self, rows: int) -> str:
        columns = ", ".join(f"{column.name} {column.type}" for column in (self.key, *self.others))
        return f"""
            create table {self.table} ({columns});
            select setseed(0.5);
            {self._insert("1", str(rows))};
            alter table {self.table} add primary key ({self.key.name});
            vacuum (freeze, analyze) {self.table};
            checkpoint;
        """

    def backlog(self, rows: int, transactions: int) -> str:
        """For the trips tables. It prints how many rows it changed, which is fewer where a key was deleted already."""

        def random_keys(count: int) -> str:
            numbers = f"select 1 + floor(random() * newest)::int as n from generate_series(1, {count})"
            return f"{self.key.name} = any(array(select {self.key.value} from ({numbers}) numbers))"

        return f"""
            set synchronous_commit = off;
            set enable_seqscan = off;
            create procedure pg_temp.write_backlog(inout changes bigint) language plpgsql as $$
            declare
                newest int := {rows};
                changed int;
            begin
                perform setseed(0.25);
                for i in 1..{transactions} loop
                    {self._insert("newest + 1", f"newest + {INSERTS}")};
                    newest := newest + {INSERTS};
                    update {self.table} set tip = random() * 15, total = random() * 120 where {random_keys(UPDATES)};
                    get diagnostics changed = row_count;
                    changes := changes + {INSERTS} + changed;
                    delete from {self.table} where {random_keys(DELETES)};
                    get diagnostics changed = row_count;
                    changes := changes + changed;
                    commit;
                end loop;
            end $$;
            call pg_temp.write_backlog(0);
            checkpoint;
        """


def _up_to(most: int) -> str:
    return f"(random() * {most})::int"


_MONEY = "numeric(10,2)"
_PICKUP = "timestamp '2024-01-01' + n * interval '3 seconds'"

# Taxi rides: 18 columns, and about 200 bytes a row on the wire.
TRIPS = Workload(
    "trips",
    Column("id", "bigint", "n"),
    (
        Column("vendor", "int", f"1 + {_up_to(2)}"),
        Column("pickup", "timestamp", _PICKUP),
        Column("dropoff", "timestamp", f"{_PICKUP} + {_up_to(3600)} * interval '1 second'"),
        Column("passengers", "smallint", _up_to(6)),
        Column("distance", "double precision", "round((random() * 30)::numeric, 2)"),
        Column("rate_code", "int", _up_to(5)),
        Column("flag", "varchar(1)", "case when random() < 0.02 then 'Y' else 'N' end"),
        Column("from_zone", "int", _up_to(265)),
        Column("to_zone", "int", _up_to(265)),
        Column("payment", "varchar(12)", f"('{{card,cash,voucher,dispute}}'::text[])[1 + {_up_to(3)}]"),
        Column("fare", _MONEY, "random() * 80"),
        Column("extra", _MONEY, f"{_up_to(3)} * 0.5"),
        Column("tax", _MONEY, "0.5"),
        Column("tip", _MONEY, "random() * 15"),
        Column("tolls", _MONEY, "case when random() < 0.1 then 6.55 else 0 end"),
        Column("total", _MONEY, "random() * 120"),
        Column("note", "text", "case when random() < 0.3 then md5(n::text) end"),
    ),
)

UUID_TRIPS = replace(TRIPS, key=Column("id", "uuid", "md5('key' || n)::uuid"))


def _widened(columns: tuple[Column, ...], count: int) -> tuple[Column, ...]:
    repeated = (columns[i % len(columns)] for i in range(count))
    return tuple(replace(column, name=f"{column.name}_{i}") for i, column in enumerate(repeated))


WIDE = Workload("wide", TRIPS.key, _widened(TRIPS.others, 199))
