"""The console's task wizard and YAML view, from the login to rows in the lake."""

import re
from decimal import Decimal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.api import ServedTask
from harness.compare import assert_holds
from harness.kafka import Message, topics  # noqa: F401
from harness.lake import Lake
from harness.readers import PYICEBERG
from harness.server import PASSWORD
from harness.shards import Shard, merged
from harness.values import Rows
from harness.wait import eventually, wait_until
from server_support import assert_arrives

# ruff: noqa: F811

HOSTILE = "<img src=x onerror=alert(1)>"


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def field(scope, label):
    return scope.get_by_label(label, exact=True).and_(scope.locator("input, textarea"))


def go_to(page, step):
    page.get_by_role("navigation", name="Steps of the wizard").get_by_role("link", name=step).click()


def choose(page, label, option):
    field(page, label).click()
    page.get_by_role("option", name=option, exact=True).click()


def save(page, task):
    """The definition that results."""
    version = task.get()["version"] + 1
    button(page, "Save").click()
    expect(page.get_by_text(f"Saved as version {version}")).to_be_visible()
    return task.get()["definition"]


def started(page, root):
    """The task whose page the editor has led to."""
    expect(page).to_have_url(re.compile(r"/tasks/\d+$"))
    (task,), (lake,) = root.items("tasks"), root.items("lakes")
    return ServedTask(root, task["id"], Path(lake["url"]))


def wait_for_rows(task, table, rows):
    def check():
        assert Lake(task.lake).exists() and tuple(table.split(".")) in Lake(task.lake).tables()
        assert_holds(Lake(task.lake), table, rows)

    eventually(check)


def test_a_database_goes_from_nothing_to_a_running_task_and_its_file_runs_too(api, root, visit, source, calve):
    source.execute(
        "create table orders (id int primary key, total numeric(8,2), note text);"
        "insert into orders values (1, 9.5, 'x');"
        f'create table "v1.*" (id int primary key); insert into "v1.*" values (7); create table "v1.{HOSTILE}" (id int)'
    )
    page = visit.log_in("tasks/new")
    drawer = page.get_by_role("dialog")
    expect(button(page, "Save")).to_be_disabled()
    field(page, "Name").fill("shop")
    visit.audit("editor-basics")

    page.get_by_role("link", name="Next: Source").click()
    button(page, "New connection").click()
    field(drawer, "Name").fill("shop")
    field(drawer, "Database URL").fill(source.url)
    button(drawer, "Save").click()
    expect(page.get_by_text("3 tables match now")).to_be_visible()
    page.get_by_text("Pick tables").click()
    expect(page.get_by_role("cell", name=f"public.v1.{HOSTILE}").last).to_be_visible()
    choose(page, "Tables to list", "Only with a key")
    field(page, "Pick all that match").check()
    page.reload()
    expect(page.get_by_text("2 of 3 picked")).to_be_visible()
    visit.audit("editor-source")

    page.get_by_role("link", name="Next: Target").click()
    button(page, "New target").click()
    field(drawer, "Name").fill("lake")
    button(drawer, "Save").click()
    button(page, "Edit the table public.orders").click()
    field(drawer, "Table in the target").fill("sales.orders")
    field(drawer, "Name of the column total").fill("amount")
    field(drawer, "Type of the column total").fill("decimal(18,4)")
    field(drawer, "Sync the column note").uncheck()
    visit.audit("editor-table")
    button(drawer, "Apply to the draft").click()
    expect(page.get_by_role("cell", name="sales.orders", exact=True)).to_be_visible()
    visit.audit("editor-target")

    go_to(page, "Runtime")
    field(page, "Checkpoint interval").fill("200ms")
    page.get_by_text("YAML", exact=True).click()
    with page.expect_download() as download:
        button(page, "Download the file").click()
    download.value.save_as(calve.folder / "shop.yaml")
    button(page, "Save and start").click()

    task = started(page, root)
    assert_arrives(source, task, ("public", "v1.*"))
    assert Lake(task.lake).tables() == [("public", "v1.*"), ("sales", "orders")]
    assert Lake(task.lake).types("sales.orders") == {"id": "int", "amount": "decimal(18,4)"}
    task.do("pause")
    wait_until(lambda: not api.task_processes(), "the process to end")
    source.execute("insert into orders values (2, 1.25, 'y')")
    calve.run("sync", "--once", "-f", "shop.yaml", env={"SOURCE_PASSWORD": PASSWORD})
    wait_for_rows(task, "sales.orders", Rows(["id", "amount"], [(1, Decimal("9.5000")), (2, Decimal("1.2500"))]))


@pytest.mark.slow
def test_an_edit_keeps_what_it_does_not_show_and_loses_nothing_when_refused(root, visit, source):
    source.execute("create table t (id int primary key, n int, s text); insert into t values (1, 5, 'a')")
    rules = [
        {"match": "/t/", "ddl": {"truncate": "stop"}},
        {"match": "public.t", "steps": [{"assign": {"n": "n + 1"}}, {"rename": {"s": "label"}}]},
    ]
    root.call("PUT", "ddl-policies", {"target": "lake", "policy": {"drop_column": "ignore"}})
    task = root.add_task(source.url, definition={"tables": rules, "source": {"copy": {"rate": 5000}}}).run()
    wait_for_rows(task, "public.t", Rows(["id", "n", "label"], [(1, 6, "a")]))
    before = task.get()["definition"]
    page = visit.log_in(f"tasks/{task.id}/edit/runtime")
    drawer = page.get_by_role("dialog")
    expect(field(page, "source.copy.rate")).to_have_value("5000")
    expect(page.get_by_role("radiogroup", name="Drop column").get_by_label("Ignore it")).to_be_checked()
    visit.audit("editor-runtime")

    field(page, "Restarts before it fails").fill("many")
    go_to(page, "Reconciliation")
    page.get_by_role("switch", name="Compare on a schedule").check()
    visit.audit("editor-reconciliation")
    button(page, "Save").click()
    expect(field(page, "Restarts before it fails")).to_be_focused()
    visit.refused(422)
    visit.audit("editor-refused")
    field(page, "Restarts before it fails").fill("3")

    page.get_by_role("link", name="Targets").click()
    task.save(description="theirs")
    page.go_back()
    expect(page.get_by_text("Version 2 was saved while you were editing")).to_be_visible()
    visit.audit("editor-conflict")
    button(page, "Keep my changes").click()
    button(page, "Save").click()
    expect(page.get_by_text("Saved as version 3")).to_be_visible()
    saved = task.get()
    assert saved["definition"] == before | {"runtime": before["runtime"] | {"max_restarts": "3"}}
    assert (saved["description"], saved["verify"]["schedule"]) == ("theirs", "0 3 * * *")

    button(page, "Check").click()
    expect(drawer.get_by_text("The test passed")).to_be_visible()
    visit.audit("editor-check")
    page.keyboard.press("Escape")
    go_to(page, "Target")
    button(page, "Edit the table public.t").click()
    expect(field(drawer, "Name of the column s")).to_have_value("label")
    button(drawer, "Regenerate from the source").click()
    field(drawer, "Type of the column n").fill("string")
    button(drawer, "Apply to the draft").click()
    expect(page.get_by_text("This edit changes the form of a table")).to_be_visible()

    page.get_by_text("YAML", exact=True).click()
    expect(page.get_by_role("region", name="Text of the task file")).to_contain_text("${SOURCE_PASSWORD}")
    visit.audit("editor-yaml")
    button(page, "Edit as YAML").click()
    text = field(drawer, "Definition as YAML")
    written = text.input_value()
    text.fill(written.replace("assign:", "asign:"))
    expect(drawer.get_by_role("alert")).to_contain_text("tables[1].steps[0]")
    visit.audit("editor-yaml-edit")
    text.fill(
        written.replace(
            "  - assign:", "  - mask: {column: s, method: hash, secret: pepper}\n  - drop: [s]\n  - assign:"
        )
    )
    button(drawer, "Apply to the draft").click()
    expect(page.get_by_role("region", name="Text of the task file")).to_contain_text("${MASK_SECRET_1}")
    stored = page.evaluate("JSON.stringify(sessionStorage)")
    assert "mask" in stored and "pepper" not in stored
    button(page, "Save and publish").click()
    expect(drawer.get_by_role("listitem")).to_have_text("public.t")
    visit.audit("editor-resync")
    button(drawer, "Publish and copy again").click()
    wait_for_rows(task, "public.t", Rows(["id", "n"], [(1, "6")]))

    template = root.post("templates", name="usual", task=task.id)
    visit.open("tasks/new")
    field(page, "Name").fill("mine")
    page.get_by_role("link", name="Targets").click()
    visit.open(f"tasks/new/runtime?template={template['id']}")
    expect(field(page, "Restarts before it fails")).to_have_value("3")
    button(page, "Return to that one").click()
    go_to(page, "Basics")
    expect(field(page, "Name")).to_have_value("mine")
    button(page, "Start from a template").click()
    page.get_by_role("menuitem", name="usual").click()
    expect(field(page, "Description")).to_have_value("theirs")
    expect(page.get_by_role("link", name="a mask names the secret MASK_SECRET_1")).to_be_visible()
    go_to(page, "Source")
    page.get_by_label("Language").click()
    page.get_by_role("menuitem", name="简体中文").click()
    expect(page.get_by_role("table", name="匹配的表")).to_be_visible()
    visit.audit("editor-chinese")


@pytest.mark.slow
def test_a_draft_changes_only_what_was_meant(root, visit, source):
    source.execute("create table a (id int primary key); create table b (id int primary key)")
    source.execute("create table t1 (id int primary key, secret text, secrets text)")
    steps = [{"assign": {"secret": "''", "secrets": "''"}}]
    rules = [{"match": "public.t1", "steps": steps}]
    task = root.add_task(source.url, definition={"source": {"include": ["public.a", "public.t*"]}, "tables": rules})
    page = visit.log_in(f"tasks/{task.id}/edit/source")
    drawer = page.get_by_role("dialog")
    field(page, "public.b").click()
    expect(page.get_by_text("2 of 3 picked")).to_be_visible()
    page.reload()
    button(page, "Save").click()
    expect(page.get_by_text("Saved as version 2")).to_be_visible()
    saved = task.get()["definition"]
    assert (saved["source"], saved["tables"]) == ({"include": ["public.a", "public.t*", "public.b"]}, rules)

    page.get_by_text("YAML", exact=True).click()
    button(page, "Edit as YAML").click()
    text = field(drawer, "Definition as YAML")
    text.fill(text.input_value().replace("public.b", "b"))
    task.save(name="theirs", definition=saved | {"tables": [rules[0] | {"merge_into": "all.t"}]})
    expect(page).to_have_title(re.compile("theirs"))
    button(drawer, "Apply to the draft").click()
    button(page, "Take that version").click()
    button(drawer, "Discard the changes").click()

    page.get_by_text("Wizard", exact=True).click()
    button(page.get_by_role("group", name="Logical table 1"), "Remove").click()
    button(page, "Save").click()
    expect(page.get_by_text("Saved as version 4")).to_be_visible()
    assert task.get()["definition"] == saved


@pytest.mark.slow
def test_a_column_that_a_later_rule_makes_is_dropped_or_renamed_after_that(root, visit, source):
    source.execute(
        """create table t (id int primary key, j text); insert into t values (1, '{"email": "a", "n": 2}')"""
    )
    named = {"match": "public.t", "into": "shop.t"}
    parsed = {"match": "*.*", "steps": [{"parse_json": {"column": "j", "fields": ["email", "n"]}}]}
    task = root.add_task(source.url, definition={"tables": [named, parsed]})
    page = visit.log_in(f"tasks/{task.id}/edit/target")
    drawer = page.get_by_role("dialog")
    button(page, "Edit the table shop.t").click()
    field(drawer, "Sync the column email").uncheck()
    button(drawer, "Apply to the draft").click()
    expect(drawer).to_be_hidden()
    button(page, "Edit the table shop.t").click()
    expect(field(drawer, "Sync the column email")).not_to_be_checked()
    expect(field(drawer, "Table in the target")).to_have_value("shop.t")
    field(drawer, "Name of the column n").fill("number")
    field(drawer, "Type of the column n").fill("long")
    button(drawer, "Apply to the draft").click()
    last = {"match": "public.t", "steps": [{"drop": ["email"]}, {"rename": {"n": "number"}}]}
    assert save(page, task)["tables"] == [named | {"types": {"number": "long"}}, parsed, last]
    wait_for_rows(task.run(), "shop.t", Rows(["id", "number"], [(1, 2)]))


def create_tables(source, *names):
    for name in names:
        source.execute(f"create schema if not exists {name.partition('.')[0]}")
        source.execute(f"create table {name} (id int primary key, note text)")


def previewed(root, task):
    """Each source table's own columns in the lake."""
    tables = root.post("previews", task=task.id)["tables"]
    return {table["name"]: [column["name"] for column in table["columns"] if column["source"]] for table in tables}


@pytest.mark.slow
def test_a_column_that_a_logical_table_drops_is_dropped_from_later_shards(root, visit, source):
    create_tables(source, "a1.one", "b1.two", "b1.kept", "c1.three", "d1.three")
    targets = {"a*.one": "all.{table}", "b*.*": "all.{table}", "c*.three": "all.three", "d*.three": "all.three"}
    rules = [{"match": match, "merge_into": target} for match, target in targets.items()]
    task = root.add_task(source.url, definition={"tables": rules})
    page = visit.log_in(f"tasks/{task.id}/edit/target")
    drawer = page.get_by_role("dialog")
    for name in ("one", "two", "three"):
        button(page, f"Edit the table all.{name}").click()
        field(drawer, "Sync the column note").uncheck()
        button(drawer, "Apply to the draft").click()
        expect(drawer).to_be_hidden()
    expect(page.get_by_role("cell", name="Mirror, edited")).to_have_count(3)
    save(page, task)
    create_tables(source, "a2.one", "b2.two", "c2.three", "d2.three")
    columns = previewed(root, task)
    assert columns.pop("b1.kept") == ["id", "note"]
    assert list(columns.values()) == [["id"]] * 8


@pytest.mark.slow
def test_logical_tables_stay_selected_and_keep_their_steps(root, visit, source):
    create_tables(source, "a1.one", "b1.two", "c1.one", "public.other", "public.private")
    rules = [{"match": "a*.one", "merge_into": "all.one"}, {"match": "a*.one", "steps": [{"drop": ["note"]}]}]
    rules[0]["steps"] = [{"assign": {"n": "1"}}]
    task = root.add_task(source.url, definition={"source": {"include": ["a*.one"]}, "tables": rules})
    page = visit.log_in(f"tasks/{task.id}/edit/source")
    first, second = (page.get_by_role("group", name=f"Logical table {number}") for number in (1, 2))
    others = page.get_by_role("switch", name="Also sync other tables")
    others.check()
    page.get_by_text("All tables", exact=True).click()
    page.get_by_text("Pick tables").click()
    field(page, "public.other").click()
    button(page, "Add a logical table").click()
    field(second, "Table in the target").fill("all.two")
    field(second, "Pattern of its shards").press_sequentially("b*.two")
    for pattern in ("public.other", "", "[ac]*.one"):
        field(first, "Pattern of its shards").fill(pattern)
    assert save(page, task)["source"] == {"include": ["[ac]*.one", "b*.two", "public.other"]}
    shards = {"a1.one": ["id", "n"], "c1.one": ["id", "n"]}
    assert previewed(root, task) == shards | {"b1.two": ["id", "note"], "public.other": ["id", "note"]}

    others.uncheck()
    button(second, "Remove").click()
    button(first, "Remove").click()
    go_to(page, "Basics")
    page.get_by_role("radio", name="Whole database").click()
    assert "merge_into" not in str(save(page, task))
    assert previewed(root, task) == shards


@pytest.mark.slow
def test_an_unsaved_new_task_outlasts_those_that_links_start(root, visit, source):
    template = root.post("templates", name="usual", task=root.add_task(source.url, description="theirs").id)
    page = visit.log_in("tasks/new")

    def follow_link():
        page.get_by_role("link", name="Targets").click()
        visit.open(f"tasks/new?template={template['id']}")
        expect(field(page, "Description")).to_have_value("theirs")

    field(page, "Description").fill("mine")
    follow_link()
    follow_link()
    button(page, "More actions for the draft").click()
    page.get_by_role("menuitem", name="Discard the changes").click()
    button(page.get_by_role("dialog"), "Discard the changes").click()
    follow_link()
    button(page, "Save").click()
    expect(page.get_by_text("Saved as version 1")).to_be_visible()
    follow_link()
    field(page, "Description").fill("second")
    for description in ("mine", "second", "mine"):
        button(page, "Return to that one").click()
        expect(field(page, "Description")).to_have_value(description)

    button(page, "Start from a template").click()
    page.get_by_role("menuitem", name="usual").click()
    button(page.get_by_role("dialog"), "Use this template").click()
    expect(field(page, "Description")).to_have_value("theirs")


@pytest.mark.slow
def test_replacing_a_connection_says_what_follows(root, visit, source):
    source.execute("create table t (id int primary key); insert into t values (1)")
    task = root.add_task(source.url, definition={"source": {"include": ["public.t"]}}).run()
    assert_arrives(source, task, "public.t")
    moved = root.post("connections", name="moved", url=source.url)["id"]
    page = visit.log_in(f"tasks/{task.id}/edit/source")
    dialog = page.get_by_role("dialog")
    choose(page, "Connection to read from", "moved")
    expect(dialog).to_contain_text("The old connection is not retired")
    visit.audit("editor-replace")
    button(dialog, "Cancel").click()
    expect(field(page, "Connection to read from")).to_have_value("shop")
    choose(page, "Connection to read from", "moved")
    button(dialog, "Replace the source").click()
    assert save(page, task)["source"] == {"include": ["public.t"]}
    assert task.do("publish")["sources"] == {"default": moved}
    source.execute("insert into t values (2)")
    assert_arrives(source, task, "public.t")
    assert len(source.slots()) == 1 and not task.items("events", kind="retire")

    with type(source)(source.server) as other:
        task.save(sources={"default": root.post("connections", name="other", url=other.url)["id"]}, publish=True)
        assert "another database" in task.wait_for("failed")["reason"]


@pytest.mark.slow
def test_another_driver_leaves_no_key_of_the_old_one(root, visit, source, topics):
    topic = topics.create("clicks")
    task = root.add_task(topic.url, definition={"source": {"format": "raw"}})
    root.post("connections", name="database", url=source.url)
    page = visit.log_in(f"tasks/{task.id}/edit/source")
    choose(page, "Connection to read from", "database")
    button(page.get_by_role("dialog"), "Replace the source").click()
    assert "source" not in save(page, task)


@pytest.mark.slow
@pytest.mark.mysql("mysql8.4", without="gtid")
def test_shards_with_the_same_ids_are_merged_into_a_logical_table(root, visit, source, server):
    with type(source)(server) as west:
        shards = [Shard("east", source, "orders_1"), Shard("east", source, "orders_2"), Shard("west", west, "orders_1")]
        for shard in shards:
            shard.each(
                "create table {t} (id int primary key, note text)", "insert into {t} values (1, '{t}'), (2, null)"
            )
        source.each("create table other (id int primary key)")
        for name, database in {"east": source, "west": west}.items():
            root.post("connections", name=name, url=database.url)
        root.post("lakes", name="lake")

        page = visit.log_in("tasks/new")
        page.get_by_role("radio", name="Sharded").click()
        go_to(page, "Source")
        field(page, "Connections to read from").click()
        for name in ("east", "west"):
            page.get_by_role("option", name=name).click()
        page.keyboard.press("Escape")
        field(page, "Table in the target").fill("shop.orders")
        field(page, "Pattern of its shards").fill(r"/orders_(\d+/")
        expect(page.get_by_text("missing closing parenthesis").first).to_be_visible()
        field(page, "Pattern of its shards").fill(r"/orders_\d+/")
        expect(page.get_by_text("3 tables match now")).to_be_visible()
        button(page.get_by_role("group", name="west"), "Test").click()
        expect(page.get_by_text("The test passed")).to_be_visible()
        visit.audit("editor-shards")
        go_to(page, "Target")
        expect(page.get_by_role("cell", name="3 shards")).to_be_visible()
        go_to(page, "Runtime")
        field(page, "Checkpoint interval").fill("200ms")
        button(page, "Save and start").last.click()

        task = started(page, root)
        wait_for_rows(task, "shop.orders", merged(shards))
        shards[2].each("delete from {t} where id = 1", "insert into {t} values (3, 'west')")
        wait_for_rows(task, "shop.orders", merged(shards))
        assert (task.get()["kind"], Lake(task.lake).tables()) == ("sharded", [("shop", "orders")])
        task.do("pause")


@pytest.mark.slow
def test_a_topic_gets_its_format_and_the_settings_for_every_table(root, visit, topics):
    topic = topics.create("clicks")
    topic.send(Message({"n": 1}, key="a"))
    connection = root.post("connections", name="broker", url=f"kafka://{topic.broker.address}")
    root.post("lakes", name="lake")
    page = visit.log_in(f"tasks/new?kind=single_topic&connection={connection['id']}")
    choose(page, "Topic to read", topic.name)
    choose(page, "Format of the messages", "raw")
    field(page, "Follow deletes").uncheck()
    visit.audit("editor-topic")
    go_to(page, "Target")
    field(page, "Naming in the target").fill("web.events")
    page.get_by_role("radio", name="Append").click()
    page.get_by_text("Source table", exact=True).click()
    field(page, "Partition by").fill("__partition__")
    page.keyboard.press("Enter")
    type_map = page.get_by_role("group", name="Target types by source type")
    type_map.get_by_role("button", name="Add").click()
    type_map.get_by_label("Name").fill("int")
    type_map.get_by_label("Value").fill("long")
    go_to(page, "Runtime")
    field(page, "Checkpoint interval").fill("200ms")
    button(page, "More actions for the draft").click()
    page.get_by_role("menuitem", name="Save and publish").click()

    task = started(page, root)
    assert (task.get()["state"], task.get()["kind"]) == ("pending_start", "single_topic")
    shared = {"operations": ["insert", "update"], "into": "web.events", "write": "append"}
    shared |= {"system_fields": ["table"], "partition_by": ["__partition__"], "type_map": {"int": "long"}}
    assert task.get()["definition"]["tables"] == [{"match": "*.*"} | shared]
    task.do("start")

    def check():
        assert Lake(task.lake).exists() and Lake(task.lake).tables() == [("web", "events")]
        rows = PYICEBERG.read(Lake(task.lake), "web.events").records()
        assert [(row["__key__"], row["_calve_table"], "n" in row) for row in rows] == [("a", topic.name, False)]
        assert Lake(task.lake).types("web.events")["__partition__"] == "long"

    eventually(check)


@pytest.mark.slow
def test_the_picker_and_the_mapping_hold_few_of_5000_tables_in_the_page(root, visit, source):
    for first in range(0, 5000, 500):
        keys = {number: "" if number % 10 == 0 else "primary key" for number in range(first, first + 500)}
        source.execute(";".join(f"create table t{number:04} (id int {key})" for number, key in keys.items()))
    connection = root.post("connections", name="wide", url=source.url)
    root.post("lakes", name="lake")
    page = visit.log_in(f"tasks/new?connection={connection['id']}")
    page.get_by_text("By pattern").click()
    field(page, "Patterns").fill("t00??\n/t49\\d+/")
    field(page, "Leave out").fill("*5")
    expect(page.get_by_text("180 tables match now")).to_be_visible()
    visit.audit("editor-pattern")
    field(page, "Leave out").fill("")
    page.get_by_text("Pick tables").click()
    expect(page.get_by_text("0 of 5,000 picked")).to_be_visible()
    assert page.get_by_role("row").count() < 50

    field(page, "public.t0000").focus()
    for row in range(8, 41, 8):
        expect(field(page, f"public.t{row:04}")).to_be_attached()  # rows come a frame or more after a scroll
        page.keyboard.press("PageDown")
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Space")
    expect(field(page, "public.t0039")).to_be_checked()
    page.get_by_role("table").evaluate("table => table.scrollTop = table.scrollHeight")
    field(page, "public.t4999").check()
    page.get_by_role("searchbox").fill("T12")
    choose(page, "Tables to list", "Only with a key")
    expect(page.get_by_text("2 of 5,000 picked, 90 listed")).to_be_visible()
    page.get_by_role("searchbox").fill("")
    expect(page.get_by_text("4,500 listed")).to_be_visible()
    field(page, "Pick all that match").click()
    expect(page.get_by_text("4,500 of 5,000 picked")).to_be_visible()
    visit.audit("editor-picker")

    go_to(page, "Target")
    expect(page.get_by_text("4,500 tables")).to_be_visible()
    assert page.get_by_role("row").count() < 50
    button(page, "Save").click()
    expect(page.get_by_text("Saved as version 1")).to_be_visible()
    picked = root.get("tasks/1")["definition"]["source"]["include"]
    assert sorted(picked) == [f"public.t{number:04}" for number in range(5000) if number % 10]
