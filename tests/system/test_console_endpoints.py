"""Connections, lakes and the board in the console."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.api import ServedTask
from harness.lake import Lake
from harness.readers import connect_duckdb
from harness.server import PASSWORD
from harness.wait import wait_until
from server_support import assert_arrives

ODD = "<img src=x onerror=alert(1)>*%41'"


def without_password(source):
    return source.url.replace(f":{PASSWORD}", "")


def only_task(root):
    task = wait_until(lambda: root.items("tasks"), "the task")[0]
    return ServedTask(root, task["id"], Path(root.get(f"lakes/{task['lake']}")["url"]))


def drag(page, thing, onto):
    thing.hover()
    page.mouse.down()
    box = onto.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 3, box["y"] + box["height"] / 2, steps=4)
    expect(onto).to_contain_text("Let go to copy")


def tab_to(page, wanted):
    expect(wanted).to_be_visible()
    for _ in range(40):
        if wanted.evaluate("element => element == document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"the Tab key does not reach {wanted}")


@pytest.mark.slow
def test_from_a_wrong_password_to_rows_in_a_lake(root, source, visit):
    source.execute(f"""
        create table "{ODD}" (id bigint primary key, price numeric(30, 2), note text);
        insert into "{ODD}" values (9007199254740993, 1234567890123456789012.05, '<script>alert(1)</script>');
        create table "{ODD.replace("*", " too")}" (id int primary key);
        create table orders (id int primary key)
    """)
    table = f"public.{ODD}"
    page = visit.log_in("connections")
    page.get_by_role("button", name="New connection").click()
    drawer = page.get_by_role("dialog")
    drawer.get_by_label("Name").fill("shop")
    drawer.get_by_label("Database URL").fill(without_password(source))
    drawer.get_by_label("Password", exact=True).fill("wrong")
    drawer.get_by_role("button", name="Test").click()
    expect(drawer.get_by_role("alert")).to_contain_text(re.compile("authentication failed.*Check", re.DOTALL))
    visit.audit("connection-new")
    drawer.get_by_label("Password", exact=True).fill(PASSWORD)
    drawer.get_by_role("button", name="Test").click()
    expect(drawer.get_by_text("The test passed")).to_be_visible()
    drawer.get_by_role("button", name="Save").click()
    expect(page.get_by_role("link", name="shop")).to_be_visible()

    page.get_by_role("link", name="Board").click()
    page.get_by_role("button", name="New target").click()
    page.get_by_role("dialog", name="New target").get_by_label("Name", exact=True).fill("analytics")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    lake = page.get_by_role("link", name="analytics")
    drag(page, page.get_by_role("option", name=table), lake)
    page.mouse.up()
    expect(page.get_by_text("Both ends are ready.")).to_be_visible()
    page.get_by_label("Name of the task").fill("prices")
    page.get_by_role("button", name="Start it now").click()
    expect(page.get_by_role("link", name="prices")).to_contain_text("Running")
    visit.audit("board-first")
    task = only_task(root)
    assert_arrives(source, task, table)
    assert Lake(task.lake).tables() == [("public", ODD)]

    lake.click()
    page.get_by_role("option", name=table).click()
    expect(page.get_by_role("row", name="id Key long")).to_be_visible()
    page.get_by_text("Snapshots").click()
    snapshot = Lake(task.lake).table(table).current_snapshot().snapshot_id
    expect(page.get_by_role("row", name=str(snapshot))).to_contain_text("append")
    page.get_by_text("First rows").click()
    cells = ["9007199254740993", "1234567890123456789012.05", "<script>alert(1)</script>"]
    expect(page.get_by_role("table", name="First rows").get_by_role("cell")).to_have_text(cells)
    visit.audit("lake-first")
    page.get_by_text("DuckDB").click()
    rows = connect_duckdb().execute(page.get_by_text("iceberg_scan").inner_text()).fetchall()
    assert [list(map(str, row)) for row in rows] == [cells]


@pytest.mark.slow
@pytest.mark.major("mysql8.4")
def test_replication_from_mysql_by_keyboard(root, source, visit):
    for name in ("customers", "drafts", "orders"):
        source.execute(f"create table {name} (id int primary key, v text); insert into {name} values (1, '{name}')")
    root.post("connections", name="shop", url=source.url)
    root.post("lakes", name="analytics")
    root.post("lakes", name="backup")
    page = visit.log_in("board")
    tab_to(page, page.get_by_role("listbox", name="Tables"))
    for key in ("Space", "End", "Space", "Enter"):
        page.keyboard.press(key)
    dialog = page.get_by_role("dialog", name="New task")
    expect(dialog).to_contain_text("It copies 2 tables from shop")
    expect(dialog.get_by_label("Name of the task")).to_be_focused()
    for key in ("Tab", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(dialog.get_by_role("combobox", name="Target")).to_have_value("backup")
    expect(dialog).to_contain_text("Both ends are ready.")
    visit.audit("board-confirmation")
    tab_to(page, dialog.get_by_role("button", name="Start it now"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name=re.compile("MySQL_"))).to_contain_text("Running")

    expect(page.get_by_role("option", selected=True)).to_have_count(0)

    task = only_task(root)
    assert (task.get()["kind"], root.get(f"lakes/{task.get()['lake']}")["name"]) == ("replication", "backup")
    assert_arrives(source, task, f"{source.name}.customers")
    source.execute("update orders set v = 'changed'; insert into orders values (2, 'new')")
    assert_arrives(source, task, f"{source.name}.orders")
    assert sorted(name for _, name in Lake(task.lake).tables()) == ["customers", "orders"]

    drag(page, page.get_by_role("button", name="shop MySQL"), page.get_by_role("link", name="backup"))
    page.mouse.up()
    expect(dialog.get_by_role("alert").first).to_contain_text("customers")
    visit.audit("board-obstacles")
    dialog.get_by_role("button", name="Open in the editor").click()
    expect(page).to_have_url(re.compile(r"/tasks/\d+/edit"))
    whole = next(each for each in root.items("tasks") if each["id"] != task.id)
    assert (whole["kind"], whole["state"]) == ("whole_database", "unpublished")


@pytest.mark.slow
def test_browsing_editing_and_deleting(root, source, visit):
    source.execute("""
        create table customers (id int primary key, name text, email text);
        create table orders (id bigint primary key, customer_id int, placed date, total numeric(12, 2), tags text[]);
        insert into orders
            select n, n % 97, date '2030-01-01' + n % 80, n * 1.37, '{gift}' from generate_series(1, 2500) n
    """)
    task = root.add_task(source.url, definition={"tables": [{"match": "orders", "partition_by": ["month(placed)"]}]})
    assert_arrives(source, task.run(), "public.orders")
    source.execute("delete from orders where id < 10")
    assert_arrives(source, task, "public.orders")
    secrets = {"options.sslpassword": "a secret", "options.connect_timeout": "9"}
    spare = f"connections/{root.post('connections', name='spare', url=source.url, settings=secrets)['id']}"
    root.add_user("ann", "editor")
    root.add_user("vic", "viewer")

    page = visit.log_in("connections")
    expect(page.get_by_role("row", name="shop").get_by_role("cell", name="1", exact=True)).to_be_visible()
    visit.audit("connections")
    page.get_by_label("Actions for spare").click()
    page.get_by_role("menuitem", name="Edit").click()
    drawer = page.get_by_role("dialog")
    url = drawer.get_by_label("Database URL")
    url.fill(without_password(source).replace("127.0.0.1", "localhost"))
    drawer.get_by_role("button", name="Test").click()
    expect(drawer).to_contain_text("now goes to another address")
    visit.refused(422)
    url.fill(without_password(source))
    drawer.get_by_role("group", name="Password", exact=True).get_by_role("button", name="Replace it").click()
    page.keyboard.type("wrong")
    drawer.get_by_role("button", name="Driver settings").click()
    drawer.get_by_role("group", name="options.sslpassword").get_by_role("button", name="Remove").click()
    drawer.get_by_label("Value").fill("12")
    drawer.get_by_label("Admins and chosen editors").check()
    visit.audit("connection-edit")
    drawer.get_by_role("button", name="Save").click()
    expect(page.get_by_role("row", name="spare")).to_contain_text("Restricted")
    saved = root.get(spare)
    assert (saved["secrets"], saved["settings"], saved["users"]) == (
        ["password"],
        {"options.connect_timeout": "12"},
        [],
    )
    assert not root.post(f"{spare}/test")["passed"]

    page.get_by_role("link", name="shop").click()
    page.get_by_role("searchbox").fill("ORD")
    expect(page.get_by_role("option")).to_have_count(1)
    page.get_by_role("option", name="public.orders").click()
    expect(page.get_by_role("row", name="total")).to_contain_text("numeric(12,2)")
    visit.audit("connection-columns")
    page.get_by_text("First rows").click()
    expect(page.get_by_role("cell", name="13.70", exact=True)).to_be_visible()
    page.get_by_role("button", name="Test").click()
    expect(page.get_by_role("dialog")).to_contain_text("The test passed")

    visit.open(f"targets/{task.get()['lake']}?table=public.orders")
    expect(page.get_by_role("row", name="placed")).to_contain_text("month")
    expect(page.get_by_role("region", name="public.orders")).to_contain_text("2,491 rows · Written by shop")
    visit.audit("lake-schema")
    for view, shown in {"Snapshots": "append", "First rows": "customer_id", "DuckDB": "iceberg_scan"}.items():
        page.get_by_text(view, exact=True).click()
        expect(page.get_by_role("region", name="public.orders")).to_contain_text(shown)
        visit.audit(f"lake-{view.split()[-1].lower()}")
    page.get_by_role("tab", name="Tasks").click()
    expect(page.get_by_role("row", name="shop")).to_contain_text("Running")

    visit.open("targets?new=1")
    drawer.get_by_label("Name", exact=True).fill("archive")
    drawer.get_by_label("A place that I name").check()
    drawer.get_by_label("Folder or URL").fill(f"{task.lake}-archive")
    drawer.get_by_role("button", name="Object store").click()
    drawer.get_by_label("storage.region", exact=True).fill("eu-west-1")
    visit.audit("lake-new")
    drawer.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="archive").click()
    expect(page.get_by_text("No tables here")).to_be_visible()
    assert root.items("lakes", search="archive")[0]["settings"] == {"storage.region": "eu-west-1"}
    page.get_by_label("Actions for archive").click()
    page.get_by_role("menuitem", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("table", name="Targets").get_by_role("link")).to_have_text(["shop"])
    visit.audit("lakes")

    for user, path in {"ann": spare, "vic": f"targets/{task.get()['lake']}"}.items():
        page.context.clear_cookies()
        visit.log_in(path, user)
        expect(page.get_by_role("tab")).to_have_text(["Tasks"])
        expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
