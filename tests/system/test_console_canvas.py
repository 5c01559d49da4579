"""The canvas: steps as nodes, their forms, and the rows after each."""

import hmac
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.kafka import Message, topics  # noqa: F401
from harness.lake import Lake
from harness.readers import PYICEBERG
from harness.wait import eventually

# ruff: noqa: F811
HOSTILE = "<img src=x onerror=alert(1)>"
SALT = "a pinch of salt"


def starting(text):
    return re.compile(f"^{re.escape(text)}")


class Canvas:
    def __init__(self, page):
        self.page = page
        self.palette = page.get_by_role("group", name="Palette")
        self.flow = page.get_by_role("application")
        self.panel = page.get_by_role("region", name="Settings of the node")
        self.sample = page.get_by_role("region", name="Sample of rows")
        self.summary = self.sample.get_by_role("status")

    def piece(self, name):
        return self.palette.get_by_role("button", name=name, exact=True)

    def node(self, name):
        return self.flow.get_by_role("button", name=starting(name))

    def field(self, label):
        return self.panel.get_by_label(label, exact=True).and_(self.page.locator("input, textarea"))

    def pick(self, label, option):
        self.field(label).click()
        self.page.get_by_role("option", name=option, exact=True).click()
        self.field(label).blur()

    def drop_end(self, menu, name):
        self.piece(menu).click()
        self.page.get_by_role("menuitem", name=name, exact=True).drag_to(self.flow)

    def drag(self, name, right, down):
        self.node(name).hover()
        box = self.node(name).bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.page.mouse.down()
        self.page.mouse.move(x + 5, y)
        self.page.mouse.move(x + right, y + down, steps=2)
        self.page.mouse.up()

    def expect_steps(self, *names):
        expect(self.flow.locator("[role=button][data-id^=step]")).to_have_text(list(map(starting, names)))


def hashed(text):
    return hmac.new(SALT.encode(), text.encode(), "sha256").hexdigest()


@pytest.mark.slow
def test_steps_are_added_named_and_reordered_and_then_saved(root, source, visit):
    source.execute(f"""
        create table customers (id int primary key, name text);
        create table orders (id bigint primary key, email text, amount int, "{HOSTILE}" text);
        insert into orders values (9007199254740993, 'ada@example.com', 120, '{HOSTILE}'),
            (2, 'bo@example.com', 0, 'gift'), (3, 'cy@example.com', 45, null)""")
    root.post("connections", name="shop", url=source.url)
    root.post("lakes", name="warehouse")
    page = visit.log_in("tasks/new/canvas?sample=public.orders")
    canvas = Canvas(page)
    expect(canvas.sample.get_by_role("cell", name="9007199254740993")).to_be_visible()
    expect(canvas.sample.get_by_role("cell", name=HOSTILE)).to_be_visible()

    canvas.piece("Filter").drag_to(canvas.flow)
    canvas.field("Condition").fill("amount > 0 and contry = 'DE'")
    expect(canvas.panel.locator("mark")).to_have_text("contry")
    visit.audit("canvas-error")
    canvas.field("Condition").fill("amount > 0")
    canvas.field("Name of the node").fill("Paid")
    expect(canvas.summary).to_have_text("2 rows · 1 left out")
    expect(canvas.sample.get_by_role("alert")).to_contain_text("public.customers: filter: ")
    canvas.sample.get_by_role("button", name="Use this lane only for public.orders").click()

    canvas.piece("Mask").press("Enter")
    canvas.field("Name of the node").fill(HOSTILE)
    canvas.pick("Columns", "email")
    canvas.pick("Method", "hash")
    canvas.field("Secret").fill(SALT)
    expect(canvas.sample.get_by_role("cell", name=hashed("ada@example.com"))).to_be_visible()
    expect(canvas.sample).not_to_contain_text("ada@")

    canvas.piece("Assign").press("Enter")
    expect(canvas.field("Column")).to_be_focused()
    page.keyboard.type("cents")
    canvas.field("Expression").fill("100 * ")
    canvas.panel.get_by_role("button", name="amount").click()
    canvas.sample.get_by_text("Typed by hand").click()
    canvas.sample.get_by_label("Rows as JSON").fill('{"id": 7, "amount": 12}\n{"id": 8, "amount": -1}')
    expect(canvas.summary).to_have_text("1 row · new: cents")
    expect(canvas.sample.get_by_role("insertion")).to_have_text("1200")
    visit.audit("canvas-assign")

    canvas.drag("Assign", -400, 0)
    canvas.expect_steps("Assign", "Paid", HOSTILE)
    canvas.drag(HOSTILE, 8, 40)
    canvas.node(HOSTILE).press("Shift+ArrowLeft")
    canvas.expect_steps("Assign", HOSTILE, "Paid")
    expect(canvas.node(HOSTILE)).to_be_focused()
    page.keyboard.press("ArrowDown")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("Saved as version 1")).to_be_visible()
    canvas.expect_steps("Assign", HOSTILE, "Paid")

    task = root.get("tasks/1")
    mask = {"columns": ["email"], "method": "hash", "secret": "${MASK_SECRET_1}"}
    steps = [{"assign": {"cents": "100 * amount"}}, {"mask": mask}, {"filter": "amount > 0"}]
    assert task["definition"]["tables"] == [{"match": "public.orders", "steps": steps}]
    assert task["secrets"] == ["MASK_SECRET_1"]
    masking, paid = task["layout"]["steps"]
    assert (masking["index"], masking["spot"]["name"], paid["index"], paid["spot"]) == (1, HOSTILE, 2, {"name": "Paid"})
    assert masking["spot"]["y"] >= 48


@pytest.mark.slow
def test_lanes_and_the_other_forms_keep_what_was_written_elsewhere(root, source, visit):
    source.execute("""
        create table customers (id int primary key, phone text, note text);
        create table orders (id int primary key, amount int, tax int);
        insert into customers values (1, '030-1234', 'calls often'), (2, null, null);
        insert into orders values (1, 10, 2), (2, 5, 0)""")
    rule = {"match": "*.*", "into": "raw.{table}"}
    shared = rule | {"steps": [{"filter": "id > 0"}, {"assign": {"share": "amount / tax"}}]}
    task = root.add_task(source.url, definition={"tables": [shared]})
    page = visit.log_in(f"tasks/{task.id}/edit/canvas?node=lane-1")
    canvas = Canvas(page)
    canvas.pick("Tables of the lane", "public.orders")
    canvas.node("Assign").click()
    expect(canvas.sample).to_contain_text(re.compile("Row 2 is bad: .*division by zero"))
    canvas.field("Name of the node").fill("Share")

    canvas.piece("Lane").click()
    expect(canvas.node("public.customers")).to_have_attribute("aria-pressed", "true")
    canvas.piece("Replace").click()
    canvas.pick("Columns", "phone")
    canvas.field("Find").fill(r"\D")
    canvas.field("Regular expression").check()
    expect(canvas.sample.get_by_role("cell", name=re.compile(r"030-1234\s*0301234"))).to_be_visible()
    visit.audit("canvas-lanes")
    canvas.piece("Rename").click()
    canvas.pick("Column", "phone")
    canvas.field("Its new name").fill("digits")
    canvas.piece("Keep").click()
    canvas.pick("Columns", "digits")
    expect(canvas.panel.get_by_role("alert")).to_contain_text("id is part of the key")
    expect(canvas.sample).to_contain_text("Rows are shown again")
    canvas.pick("Columns", "id")
    expect(canvas.summary).to_have_text("2 rows · removed: note")
    canvas.node("Filter").press("Delete")
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("Saved as version 2")).to_be_visible()

    orders = {"match": "public.orders", "steps": shared["steps"][1:]}
    replace = {"columns": ["phone"], "find": r"\D", "with": "", "regex": True}
    steps = [{"replace": replace}, {"rename": {"phone": "digits"}}, {"keep": ["digits", "id"]}]
    customers = {"match": "public.customers", "steps": steps}
    definition = task.get()["definition"]
    assert definition["tables"] == [rule, orders, customers]

    task.save(definition=definition | {"tables": [customers, rule, orders]})
    canvas.expect_steps("Replace", "Rename", "Keep", "Share")
    page.get_by_label("Language").click()
    page.get_by_role("menuitem", name="简体中文").click()
    page.get_by_role("application").get_by_role("button", name="字符串替换").click()
    expect(page.get_by_label("正则表达式", exact=True)).to_be_checked()
    visit.audit("canvas-chinese")


@pytest.mark.slow
def test_a_topic_is_sampled_parsed_and_written_into_hourly_partitions(root, topics, visit):
    def click(minutes, number, amount):
        moment = datetime(2026, 3, 1, 8, tzinfo=UTC).timestamp() + 60 * minutes
        value = {"user": {"id": number, "email": f"user{number}@example.com"}, "amount": amount, "tags": ["a", "b"]}
        return Message(value, key=f"k{number}", timestamp=int(moment * 1000), headers=[("trace", b"1")])

    topic = topics.create("clicks")
    topic.send(click(5, 1, 10), click(65, 2, 0), click(70, 3, 30), click(130, 4, 40), click(135, 5, 50))
    for name, url in {"clicks": topic.url, "other": f"{topic.url}_not"}.items():
        root.post("connections", name=name, url=url)
    root.post("lakes", name="other")
    lake = Lake(Path(root.post("lakes", name="warehouse")["url"]))
    page = visit.log_in("tasks/new/canvas")
    canvas = Canvas(page)
    expect(canvas.sample).to_contain_text("No source yet")
    visit.audit("canvas-empty")

    canvas.drop_end("Connections", "clicks")
    expect(canvas.summary).to_have_text("5 rows")
    canvas.sample.get_by_label("From this time").fill(f"{datetime(2026, 3, 1, 9, tzinfo=UTC).astimezone():%FT%R}")
    canvas.sample.get_by_label("At most").fill("3")
    expect(canvas.sample.get_by_role("cell", name=re.compile(r"^k\d$"))).to_have_text(["k2", "k3", "k4"])
    expect(canvas.panel.get_by_role("checkbox", name=re.compile("^__"), checked=True)).to_have_count(6)
    visit.audit("canvas-topic")

    canvas.piece("Parse JSON").click()
    canvas.pick("Column", "__value__")
    for path in ("$.user.id", "$.user.email"):
        canvas.panel.get_by_role("button", name=path).click()
    expect(canvas.summary).to_have_text("3 rows · new: user_id, user_email · removed: __value__")
    visit.audit("canvas-parse")
    canvas.piece("Filter").click()
    canvas.field("Condition").fill("amount > 0")
    expect(canvas.summary).to_have_text("2 rows · 1 left out")
    canvas.piece("Mask").click()
    canvas.pick("Columns", "user_email")
    canvas.pick("Method", "hash")
    canvas.field("Secret").fill(SALT)
    expect(canvas.sample.get_by_role("cell", name=hashed("user3@example.com"))).to_be_in_viewport()
    expect(canvas.summary).to_have_text("2 rows · changed: user_email")
    visit.audit("canvas-mask")
    canvas.piece("Assign").click()
    canvas.field("Column").fill("at")
    canvas.field("Expression").fill("from_millis(__timestamp__)")
    expect(canvas.sample.get_by_role("insertion").first).to_contain_text("2026-03-01T09:10:00")
    canvas.node("Source").click()
    expect(canvas.field("__value__")).to_be_disabled()
    canvas.field("__headers__").uncheck()

    canvas.drop_end("Targets", "warehouse")
    canvas.field("Partition by").fill("hour(at)")
    page.keyboard.press("Enter")
    expect(canvas.summary).to_contain_text("removed: __value__, __headers__")
    visit.audit("canvas-target")
    page.get_by_label("More actions for the draft").click()
    page.get_by_role("menuitem", name="Save and publish").click()
    page.get_by_role("button", name="Start", exact=True).click()

    def rows_have_landed():
        assert lake.exists() and topic.table in lake.tables()
        rows = sorted(PYICEBERG.read(lake, topic.table).records(), key=lambda row: row["user_id"])
        expected = [(n, hashed(f"user{n}@example.com"), f'{{"id":{n}}}') for n in (1, 3, 4, 5)]
        assert [(row["user_id"], row["user_email"], row["user"]) for row in rows] == expected

    eventually(rows_have_landed)
    assert not {"__headers__", "__value__"} & set(lake.types(topic.table))
    table = lake.table(topic.table)
    assert [str(field.transform) for field in table.spec().fields] == ["hour"]
    eight = int(datetime(2026, 3, 1, 8, tzinfo=UTC).timestamp()) // 3600
    by_hour = {task.file.partition[0] - eight: task.file.record_count for task in table.scan().plan_files()}
    assert by_hour == {0: 1, 1: 1, 2: 2}
