"""`calve preview` tells what `sync` would do, and does none of it."""

from pyiceberg.schema import Schema
from pyiceberg.types import IntegerType, NestedField

from rules_support import ON_BOTH, ON_POSTGRES

pytestmark = ON_BOTH


def create(source, *tables):
    for table in tables:
        source.execute(f"create table {table} (id int primary key, total decimal(8,2), day date, note varchar(9))")
        source.execute(f"insert into {table} values (1, 1.5, '2024-02-29', 'a')")


def traces(source, lake):
    """All that a task can leave in either end."""
    files = {path: path.is_file() and path.read_bytes() for path in lake.path.rglob("*")}
    files = {path: content for path, content in files.items() if not path.name.endswith(("-shm", "-wal"))}
    if not source.is_postgres:
        return lake.path.exists(), files, source.server.log_end()
    slots = "select slot_name, confirmed_flush_lsn from pg_replication_slots where database = current_database()"
    published = source.query("select pubname, tablename from pg_publication_tables order by 1, 2")
    return lake.path.exists(), files, source.query(slots), source.publications(), published


def preview(mirror, expect=0):
    """Each table's entry, by its name without the schema."""
    before = traces(mirror.source, mirror.lake)
    tables = mirror.task.run("preview", "--json", expect=expect).json()["tables"]
    assert traces(mirror.source, mirror.lake) == before
    return {table["name"].partition(".")[2]: table for table in tables}


def actions(tables):
    return {name: table["action"] for name, table in tables.items()}


def test_a_first_preview_shows_the_tables_that_sync_then_makes(source, mirror, task, lake):
    create(source, "plain", "ruled", "part_1", "part_2", "unwanted")
    source.execute("alter table part_2 add extra int")
    ruled = {"match": "ruled", "into": "raw.{table}", "write": "soft_delete"}
    ruled |= {"types": {"total": "decimal(18,2)"}, "partition_by": ["month(day)", "bucket(4, id)"]}
    rules = [ruled | {"system_fields": ["op"]}, {"match": "part_*", "merge_into": "all.parts"}]
    rules.append({"match": "plain", "key": ["note"]})
    task.configure(tables=rules, source={"exclude": ["unwanted"]})
    tables = preview(mirror)
    assert actions(tables) == dict.fromkeys(["plain", "ruled", "part_1", "part_2"], "create")

    facts = ["name", "connection", "target", "write", "key"]
    plain, ruled = tables["plain"], tables["ruled"]
    assert [plain[fact] for fact in facts] == [
        mirror.name("plain"),
        "default",
        mirror.name("plain"),
        "mirror",
        ["note"],
    ]
    assert [ruled[fact] for fact in facts] == [mirror.name("ruled"), "default", "raw.ruled", "soft_delete", ["id"]]
    assert plain["partition_by"] == []
    assert [text.replace(" ", "") for text in ruled["partition_by"]] == ["month(day)", "bucket(4,id)"]
    assert {column["name"]: column["type"] for column in plain["columns"]} == source.types(mirror.name("plain"))
    columns = {column["name"]: column for column in ruled["columns"]}
    assert (columns["total"]["source"], columns["total"]["type"]) == ("total", "decimal(18,2)")
    assert columns["total"]["source_type"].endswith("(8,2)")
    assert columns["_calve_op"]["source"] is None
    assert sorted(tables["part_1"]["key"]) == ["_calve_shard", "id"]

    text = task.run("preview").stdout
    assert all(word in text for word in ["raw.ruled", "all.parts", "decimal(18,2)", "soft_delete", "month(day)"])
    assert not lake.path.exists()

    task.once()
    for name in ("plain", "ruled", "part_2"):
        table = tables[name]
        assert {column["name"]: column["type"] for column in table["columns"]} == lake.types(table["target"])
        assert set(table["key"]) == lake.key(table["target"])


def test_a_preview_shows_what_an_edit_would_do(source, mirror, task):
    create(source, "kept", "retyped", "moved", "leaves", "joins")
    task.configure(source={"exclude": ["joins"]}).once()
    source.execute("delete from kept")
    assert actions(preview(mirror)) == dict.fromkeys(["kept", "retyped", "moved", "leaves"], "keep")

    rules = [{"match": "moved", "into": "other.place"}]
    task.configure(tables=rules, source={"exclude": ["leaves"]})
    wanted = {"kept": "keep", "retyped": "keep", "moved": "create", "leaves": "remove", "joins": "create"}
    assert actions(preview(mirror)) == wanted

    task.configure(tables=[*rules, {"match": "retyped", "types": {"id": "long"}}])
    tables = preview(mirror, expect=2)
    assert actions(tables) == wanted | {"retyped": "resync"}
    assert "types" in tables["retyped"]["reason"]

    task.configure(tables=[{"match": "kept", "key": ["missing"]}])
    refusal = task.run("preview", expect=2)
    assert "missing" in refusal.stdout + refusal.stderr


def test_a_preview_shows_existing_and_ignored_tables(source, mirror, task, lake):
    create(source, "first")
    task.once()
    create(source, "theirs")
    with lake.catalog() as catalog:
        schema = Schema(NestedField(1, "id", IntegerType()))
        catalog.create_table(mirror.name("theirs"), schema, location=f"file://{lake.path}/theirs")
    blocked = preview(mirror, expect=1)["theirs"]
    assert blocked["action"] == "blocked" and "target.existing" in blocked["reason"]
    for existing in ("adopt", "replace"):
        task.configure(target={"existing": existing})
        assert actions(preview(mirror)) == {"first": "keep", "theirs": existing}
    task.configure(ddl={"create_table": "ignore"})
    assert actions(preview(mirror)) == {"first": "keep", "theirs": "skip"}


@ON_POSTGRES
def test_a_preview_shows_a_table_that_the_source_cannot_log(source, mirror):
    create(source, "fine")
    source.execute("create table bare (n int)")
    tables = preview(mirror, expect=1)
    assert actions(tables) == {"fine": "create", "bare": "blocked"}
    assert "REPLICA IDENTITY FULL" in tables["bare"]["reason"]
