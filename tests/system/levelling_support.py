"""Tables that come and go, for any target."""

GONE_KEPT = 10
DAYS = [f"day{n}" for n in range(GONE_KEPT + 5)]


def create(source, *tables):
    source.each(*(f"create table {t} (id int primary key, n int); insert into {t} values (1, 1)" for t in tables))


def drop(source, *tables):
    source.execute(f"drop table {', '.join(tables)}")


def in_state(task, state):
    return sorted(table["name"].partition(".")[2] for table in task.status()["tables"] if table["state"] == state)


def assert_forgets_dropped_tables(source, task):
    """Leaves the table `stays`, and two that have the names of a forgotten and of a remembered one."""
    create(source, *DAYS, "stays")
    task.set("ddl.drop_table=apply").once()
    for batch in (DAYS[:5], DAYS[5:]):
        drop(source, *batch)
        task.once()
    task.once()
    assert in_state(task, "removed") == sorted(DAYS[5:])

    create(source, DAYS[0], DAYS[-1])
    source.execute("insert into stays values (2, 2)")
    task.once()
    assert task.table(f"{source.schema}.stays")["copies"] == 1
    assert in_state(task, "streaming") == sorted([DAYS[0], DAYS[-1], "stays"])
