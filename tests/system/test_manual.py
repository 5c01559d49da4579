"""The manual's examples. All are read as Calve reads them, and those that have a server here are run on it."""

import contextlib
import json
import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import yaml
from jsonschema import Draft7Validator

from harness.api import USER_PASSWORD
from harness.compare import assert_all_equal
from harness.kafka import topics  # noqa: F401
from harness.manual import PAGES, commands, examples
from harness.mongodb import MongoDatabase, mongodb_sets  # noqa: F401
from harness.mongodb_server import USUAL_VERSION
from harness.mysql import MySqlDatabase
from harness.postgres import PostgresDatabase
from harness.readers import PYICEBERG, connect_duckdb
from harness.server import PASSWORD
from harness.wait import eventually

SHOP = """
    create table orders (id int primary key, amount int); insert into orders values (1, 10), (2, 20);
    create table customers (id int primary key); insert into customers values (7)
"""
SECTIONS = {
    "sources": "Set-up, Grants, Connecting, Tables and keys, Types, Copying, Following changes, Schema changes, "
    "Restarts and failover, Limits",
    "targets": "Set-up, Grants, Layout, Types, What readers see, Schema changes, Existing tables, Bad rows, Limits",
}


def assert_loads(calve, *task, env=None):
    """Without --table, resync reads the task and stops before it connects to anything."""
    assert "say which table" in calve.run("resync", *task, expect=2, env=env or {}).stderr


def whole_task(example):
    """Most examples are a part of a task: some sections, rules, steps, or keys of its source."""
    part = yaml.safe_load(re.sub(r"\$\{file:.*?\}", "${SECRET}", example.text))
    if isinstance(part, list):
        part = {"tables": part if "match" in part[0] else [{"match": "t", "steps": part}]}
    elif example.page == "kubernetes" and "source" not in part:
        part = part.get("task", {}).get("file", {})
    elif example.text.startswith(" "):
        part = {"source": {"url": f"{PAGES[example.page].stem}://host"} | part}
    return {"source": {"url": "postgres://host/shop"}, "target": {"url": "lake"}} | part


def test_every_task_file_is_valid(calve):
    schema = Draft7Validator(json.loads(calve.run("help", "schema").stdout))
    for example in examples(language="yaml"):
        task = whole_task(example)
        schema.validate(task)
        file = f"{PAGES[example.page].stem}.json"
        (calve.folder / file).write_text(json.dumps(task))
        names = re.findall(r"\$\{(\w+)\}", json.dumps(task))
        env = {name: "postgres://host/shop" if name.endswith("URL") else "text" for name in names}
        assert_loads(calve, "-f", file, env=env)


def test_every_command_has_its_flags_and_urls_right(calve):
    for command in commands():
        calve.run(*command, "--help")
        if command[0] == "sync" and "://" in command[1]:
            settings = [word for at, word in enumerate(command) if "--set" in (word, command[at - 1])]
            assert_loads(calve, *command[1:3], *settings)


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES.values():
        for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            other = page.parent / path if path else page
            if not other.exists() or (anchor and anchor not in anchors(other)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_start_page_leads_to_every_page():
    linked = set(re.findall(r"\]\(([\w/-]+)\.md", PAGES["start"].read_text()))
    assert set(PAGES) - linked <= {"README", "start", "benchmarks"}


def test_the_manual_has_every_command_and_no_other_flags(calve):
    names = re.findall(r"^  (\w+)   *\w", calve.run("--help").stdout, re.MULTILINE)
    assert re.findall(r"^\| `calve (\w+)", PAGES["commands"].read_text(), re.MULTILINE) == names

    helps = "".join(calve.run(name, "--help").stdout for name in names)
    pages = [path for name, path in PAGES.items() if name not in ("README", "testing", "benchmarks")]
    named = {flag for path in pages for flag in re.findall(r"`(?:calve [^`]*?)?(--[a-z-]+)", path.read_text())}
    assert named - set(re.findall(r"--[a-z-]+", helps)) == {"--markdown"}


@pytest.mark.parametrize("folder", SECTIONS)
def test_pages_of_a_kind_have_their_sections_in_one_order(folder):
    pages = [path for path in PAGES.values() if path.parent.name == folder]
    assert pages
    for path in pages:
        headings = re.findall(r"^## (.*)", path.read_text(), re.MULTILINE)
        assert headings == [each for each in SECTIONS[folder].split(", ") if each in headings], path.name
        assert "Grants" in headings, path.name


def run_on(calve, command, *urls):
    """Runs it with the test's own URLs in place of the manual's, and a sync only until it has caught up."""
    own = iter(urls)
    words = [next(own) if "://" in word else word for word in command]
    return calve.run(*words, *(["--once"] if command[0] == "sync" else []))


@pytest.mark.slow
def test_the_first_sync_and_its_readers(source, calve):
    source.execute(SHOP)
    run_on(calve, commands("README")[0], source.url)
    assert "2 equal" in run_on(calve, commands("verify")[0], source.url).stdout

    in_readme = re.search(r'duckdb -c "(.*)"', examples("README")[0].text)[1]
    with contextlib.chdir(calve.folder):
        for query in in_readme, examples("targets/iceberg", "sql")[0].text:
            assert sorted(connect_duckdb().execute(query).fetchall()) == [(1, 10), (2, 20)]
        *before, last = examples("targets/iceberg", "python")[0].text.splitlines()
        exec("\n".join([*before, f"table = {last}"]), names := {})
        assert sorted(names["table"]["amount"].to_pylist()) == [10, 20]


@pytest.mark.slow
@pytest.mark.own_server
def test_getting_started(server, calve, lake):
    with PostgresDatabase(server, "shop") as shop:
        shop.execute(f"create role app; grant create on schema public to app; set role app; {SHOP}; reset role")
        shop.execute("alter table customers add email text default 'a@b'")
        shop.execute(examples("start", "sql")[0].text.replace("...", PASSWORD))
        url = server.url("shop", "calve", password=None)
        calve.env["PGPASSWORD"] = PASSWORD
        (calve.folder / "task.yaml").write_text(re.sub(r"postgres://\S+", url, examples("start", "yaml")[0].text))
        *first, preview, sync, retire = commands("start")
        for command in first:
            run_on(calve, command, url)
        assert_all_equal(shop, lake, [PYICEBERG])

        assert "--resync" in calve.run(*preview, expect=2).stderr
        run_on(calve, sync)
        assert list(lake.types("public.customers")) == ["id"]
        run_on(calve, retire)
        assert shop.value("select count(*) from pg_replication_slots") == 0


@pytest.mark.slow
@pytest.mark.own_server
@pytest.mark.parametrize("grants", examples("sources/postgresql", "sql"), ids=["own publication", "given publication"])
def test_the_grants_for_postgresql(server, calve, lake, grants):
    with PostgresDatabase(server, "shop") as shop:
        shop.execute(f"create role app; grant create on schema public to app; set role app; {SHOP}; reset role")
        shop.execute(grants.text.replace("...", PASSWORD))
        for command in commands("sources/postgresql")[:2]:
            run_on(calve, command, server.url("shop", "calve"))
        shop.execute("update orders set amount = 11")
        run_on(calve, commands("sources/postgresql")[1], server.url("shop", "calve"))
        assert_all_equal(shop, lake, [PYICEBERG])


@pytest.mark.slow
@pytest.mark.own_server
@pytest.mark.mysql("mysql8.4", "mariadb", without="gtid")
def test_the_grants_for_mysql(server, calve, lake, shared_server):
    check, sync, sync_from = commands("sources/mysql")
    with MySqlDatabase(server, "shop") as shop:
        shop.run(f"drop user if exists calve; {SHOP}")
        shop.run(examples("sources/mysql", "sql")[0].text.replace("...", PASSWORD))
        url = server.url("shop", "calve")
        run_on(calve, check, url)
        run_on(calve, sync, url)
        assert_all_equal(shop, lake, [PYICEBERG])

        with PostgresDatabase(shared_server(15)) as new:
            run_on(calve, commands("targets/sql")[0], url, new.url)
            assert new.query("select * from shop.orders order by id") == [(1, 10), (2, 20)]

        # The manual's time is older than this server's log.
        now = datetime.now(UTC).strftime("%FT%TZ")
        shop.execute("insert into orders values (3, 30)")
        run_on(calve, [*sync_from[:2], "later", sync_from[3], now], url)
        assert '"id":3' in calve.run("show", "later", "shop.orders", "--json").stdout


@pytest.mark.slow
def test_the_commands_for_mongodb(mongodb_sets, calve, lake):  # noqa: F811
    with MongoDatabase(mongodb_sets(USUAL_VERSION)) as shop:
        shop["orders"].insert_one({"_id": 1, "amount": 10})
        for command in commands("sources/mongodb")[:2]:
            run_on(calve, command, shop.url)
        shop.assert_copied(lake, "orders")


@pytest.mark.slow
def test_the_command_for_kafka(topics, calve, lake):  # noqa: F811
    clicks, orders = topics.create("clicks"), topics.create("orders")
    clicks.send({"page": "a"})
    orders.send({"amount": 10})
    run_on(calve, commands("sources/kafka")[0], f"{clicks.url},{orders.name}")
    assert lake.table(clicks.table).scan().to_arrow()["page"].to_pylist() == ["a"]
    assert lake.table(orders.table).scan().to_arrow()["amount"].to_pylist() == [10]


@pytest.mark.slow
def test_the_example_of_steps(source, task, lake):
    source.execute("""
        create table orders (id int primary key, amount numeric(9,2), tax numeric(9,2), country text, email text,
                             phone text, internal_note text, payload jsonb);
        insert into orders values (1, 9.5, 1.5, 'DE', 'a@b', '(1) 2-3', 'n', '{"user": {"id": 5}}'),
                                  (2, 9.5, 1.5, 'US', 'c@d', '4', 'n', '{}')
    """)
    task.configure(**yaml.safe_load(examples("steps", "yaml")[0].text))
    task.calve.env["SALT"] = "salt"
    assert "123" in task.run("preview", *commands("steps")[0][3:]).stdout
    task.once()
    (row,) = lake.table("public.orders").scan().to_arrow().to_pylist()
    assert re.fullmatch("[0-9a-f]{64}", row.pop("email"))
    amounts = {"total": Decimal("9.5"), "tax": Decimal("1.5"), "net": 8}
    assert row == {"id": 1, "country": "DE", "phone": "123", "user_id": 5, "origin": "web"} | amounts


@pytest.mark.slow
def test_the_example_of_rules(source, task, lake):
    source.execute("""
        create table orders (id int primary key, total numeric, created_at timestamp, region text);
        create table audit_log (id int primary key);
        create schema shop_1; create table shop_1.orders_1 (id int primary key)
    """)
    task.configure(**yaml.safe_load(examples("tables", "yaml")[0].text)).once()
    assert set(lake.tables()) == {("raw_public", "orders"), ("raw_public", "audit_log"), ("shop", "orders")}
    assert {"total": "decimal(18,2)", "_calve_op": "string"}.items() <= lake.types("raw_public.orders").items()


@pytest.mark.slow
def test_the_first_steps_with_a_server(api, source, calve):
    source.execute(SHOP)
    task = {"name": "shop", "source": {"url": source.url}, "target": {"url": "lake"}}
    (calve.folder / "task.yaml").write_text(yaml.safe_dump(task | yaml.safe_load(examples("server", "yaml")[0].text)))
    _, login, apply, start = commands("server")[:4]
    typing = ["sh", "-c", f'echo "{USER_PASSWORD}" | "$0" "$@"']
    calve.run(*[api.link() if word == "THAT LINK" else word for word in login], wrapper=typing)
    assert "ops" in calve.run(*apply, expect=None).stderr  # the alerts name channels that must be made first
    (calve.folder / "task.yaml").write_text(yaml.safe_dump(task))
    calve.run(*apply)
    assert "shop: running" in calve.run(*start).stdout

    def assert_copied():
        assert "public.orders is copied" in calve.run("task", "logs", "shop").stdout

    eventually(assert_copied)
