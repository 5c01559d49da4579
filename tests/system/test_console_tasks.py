"""The console's list of tasks, and a task's page."""

import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from harness.lake import Lake
from harness.readers import PYICEBERG
from harness.server import PASSWORD
from harness.wait import wait_until
from server_support import assert_arrives

HOSTILE = "<img src=x onerror=alert(1)>"
LARGE_KEY = 2**53 + 1


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def row(within, text):
    return within.get_by_role("row").filter(has_text=text)


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def choose(page, task, action):
    """Picks from a task's menu, and gives the dialog that this may open."""
    button(page, f"Actions for {task}").click()
    page.get_by_role("menuitem", name=action).click()
    return page.get_by_role("dialog")


def pick(within, page, field, option):
    within.get_by_role("combobox", name=field, exact=True).click()
    page.get_by_role("option", name=option).click()


def submit(page, name):
    dialog = page.get_by_role("dialog")
    button(dialog, name).click()
    expect(dialog).to_be_hidden()


def expect_state(page, state):
    expect(page.get_by_role("heading", level=1).locator("..")).to_contain_text(state)


def test_a_task_is_started_watched_repaired_and_deleted(api, root, source, visit):
    source.execute(f"""
        create table orders (id bigint primary key, total int, note text);
        insert into orders values (1, 10, 'first'), (2, 20, 'second'), ({LARGE_KEY}, 30, 'third');
        create table "{HOSTILE}" (id text primary key)""")
    task = root.add_task(source.url, description=HOSTILE, publish=True)
    page = visit.log_in()
    choose(page, "shop", re.compile("^Start$"))
    expect(row(page, HOSTILE)).to_contain_text(re.compile("Running.*Whole database.*rows/s.*root"))
    page.get_by_role("link", name="shop").click()
    expect(page.get_by_role("group", name="Tables")).to_contain_text("Streaming 2")
    expect(page.get_by_role("region", name="Memory in use")).to_contain_text("MiB")
    visit.audit("task-overview")
    assert_arrives(source, task, "public.orders")

    button(page, "Pause").click()
    wait_until(lambda: not api.task_processes(), "the process to end")
    source.execute(f"""
        update orders set total = 31 where id = {LARGE_KEY}; delete from orders where id = 2;
        insert into "{HOSTILE}" values ('{HOSTILE}')""")
    expect_state(page, "Paused")
    choose(page, "shop", "Reset its position")
    submit(page, "Reset the position")
    button(page, "Resume").click()
    expect_state(page, "Running")

    open_tab(page, "Reconciliation")
    button(page, "Reconcile…").click()
    submit(page, "Reconcile now")
    expect(page.get_by_role("group", name="Inconsistent tables")).to_contain_text("Differs 2")
    visit.audit("task-reconciliation")
    button(row(page, "public.orders"), "Show keys").click()
    expect(row(page.get_by_role("dialog"), f"id = {LARGE_KEY}")).to_have_text(f"Differingid = {LARGE_KEY}total")
    expect(row(page.get_by_role("dialog"), "id = 2")).to_contain_text("Extra")
    visit.audit("task-differing-keys")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    button(page, "Repair").click()
    submit(page, "Repair")
    expect(page.get_by_role("group", name="Consistent tables", exact=True)).to_contain_text("Repaired 2")
    assert_arrives(source, task, "public.orders")
    assert PYICEBERG.read(Lake(task.lake), ("public", HOSTILE)).rows == [(HOSTILE,)]

    expect(choose(page, "shop", "Delete")).to_contain_text("The data in the target stays.")
    submit(page, "Delete")
    expect(page.get_by_role("heading", name="From nothing to a verified live sync")).to_be_visible()
    assert not source.slots()


@pytest.mark.slow
def test_an_empty_workspace_leads_to_its_first_task(root, source, visit):
    page = visit.log_in()
    step = page.locator("[aria-current=step]")
    expect(step).to_contain_text("Connect a database")
    visit.audit("tasks-welcome")
    button(step, "Add a connection").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    connection = root.post("connections", name="shop_db", url=source.url)["id"]
    button(step, "Add a target").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    lake = root.post("lakes", name="analytics")["id"]
    start = step.get_by_role("link", name="New task")
    expect(start).to_have_attribute("href", f"/w/1/tasks/new?connection={connection}&lake={lake}")
    expect(page.get_by_role("dialog")).to_be_hidden()
    visit.audit("tasks-welcome-ready")


@pytest.mark.slow
def test_the_list_filters_tasks_and_acts_on_many(root, source, visit):
    source.execute("create table t (id int primary key)")
    root.add_user("editor", "editor")
    root.add_user("viewer", "viewer")
    orders = root.add_task(source.url, "orders", description="The shop, for the analysts", publish=True)
    nightly = root.add_task(source.url, "nightly", publish=True)
    root.add_task(source.url, "draft", kind="replication")
    alerts = [{"when": "failed", "notify": []}]
    root.add_task(source.url.replace(PASSWORD, "wrong"), "broken", alerts=alerts, publish=True)
    page = visit.log_in()

    for name in ("orders", "draft", "broken"):
        page.get_by_label(f"Select {name}").check()
    button(page.get_by_role("group", name="Selected tasks"), "Start").click()
    dialog = page.get_by_role("dialog")
    button(dialog, "Start").click()
    expect(dialog).to_contain_text("It worked for 2 of 3.")
    expect(dialog.get_by_role("listitem").filter(has_text="draft")).to_contain_text("Publish it first")
    visit.audit("tasks-bulk")
    submit(page, "Done")

    choose(page, "nightly", "Choose when it starts").get_by_label("Time").last.fill("2999-01-31T12:00")
    visit.audit("task-start")
    submit(page, "Start")
    assert datetime.fromisoformat(nightly.get()["start_at"]) == datetime(2999, 1, 31, 12).astimezone(UTC)
    choose(page, "nightly", "Choose when it starts").get_by_label("On a schedule").check()
    dialog.get_by_role("textbox", name="Schedule").fill("at dawn")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("the schedule is wrong")
    visit.refused(422)
    dialog.get_by_role("textbox", name="Schedule").fill("30 4 1 jan *")
    submit(page, "Start")
    assert nightly.get()["schedule"] == "30 4 1 jan *"

    pick(choose(page, "orders", "Change the owner"), page, "Owner", "editor")
    submit(page, "Save")
    button(choose(page, "orders", "Change alerts"), "Add an alert rule").click()
    visit.audit("task-alerts-dialog")
    submit(page, "Save")
    cared = orders.get()
    assert (cared["owner_name"], cared["alerts"][0]["when"], cared["version"]) == ("editor", "failed", 1)
    choose(page, "orders", "Save as a template").get_by_label("Name").fill("usual")
    submit(page, "Save")
    assert [template["name"] for template in root.items("templates")] == ["usual"]

    expect(row(page, "orders")).to_contain_text(re.compile("Running.*rows/s"))
    expect(row(page, "broken")).to_contain_text(re.compile("1 open alert.*password.*Failed"))
    page.reload()
    page.get_by_label("Select orders").check()
    button(page, "Actions for orders").click()
    visit.audit("tasks")
    page.keyboard.press("Escape")
    names = page.get_by_role("table").get_by_role("link").filter(has_not_text="alert")
    page.get_by_role("searchbox").fill("ANALYSTS")
    expect(names).to_have_text(["orders"])
    pick(page, page, "Any state", "Failed")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    visit.open("tasks?kind=replication")
    expect(names).to_have_text(["draft"])

    wait_until(lambda: orders.get()["state"] == "running", "the restart for its owner")
    connection = f"connections/{orders.get()['sources']['default']}"
    root.call("PUT", connection, {"name": "orders", "url": source.url.replace(PASSWORD, "wrong")})
    visit.open(orders.path)
    button(choose(page, "orders", "Delete"), "Delete").click()
    expect(dialog).to_contain_text("the source may still keep its log")
    visit.audit("task-delete-anyway")
    submit(page, "Delete anyway")
    expect(names).to_have_text(["broken", "draft", "nightly"])
    assert source.slots()

    page.context.clear_cookies()
    visit.log_in(name="viewer")
    expect(names).to_have_count(3)
    expect(page.get_by_role("main").locator("button:visible, [type=checkbox]")).to_have_count(0)
    page.get_by_role("link", name="broken").click()
    expect(page.get_by_role("alert")).to_contain_text("withheld")
    for tab in page.get_by_role("tab").all():
        tab.click()
        expect(page.get_by_role("status", name="Loading")).to_have_count(0)
        expect(page.get_by_role("main").locator("button:not([role=tab]):visible")).to_have_text(
            ["Copy the YAML"] if tab.text_content() == "Versions" else []
        )


@pytest.mark.slow
def test_the_tabs_of_a_task(root, source, visit):
    source.execute(f"""
        create table readings (id int primary key, value text); insert into readings values (1, '10'), (2, '{HOSTILE}');
        create table "{HOSTILE}" (n int);
        create table trips as select generate_series(1, 300000) id; alter table trips add primary key (id);
        analyze trips""")
    rules = [{"match": "readings", "types": {"value": "int"}}]
    definition = {"tables": rules, "runtime": {"on_bad_row": "divert"}, "source": {"copy": {"rate": 20000}}}
    task = root.add_task(source.url, definition=definition)
    root.post("rules", name="Any failure", rule={"when": "failed", "notify": []})
    page = visit.log_in(task.path)
    expect(page.get_by_text("The task has not run yet")).to_be_visible()
    visit.audit("task-new")
    button(page, "Publish").click()
    button(page, "Start").click()
    copies = page.get_by_role("region", name="Copy progress")
    expect(copies).to_contain_text(re.compile(r"public.trips\S+ of about 300K rows · \S+ rows/s · \S+ left"))
    visit.audit("task-copying")
    page.get_by_text("Last 30 days").click()
    expect(page).to_have_url(re.compile(r"\?span=month"))
    expect(page.get_by_role("region", name="Memory in use")).to_contain_text("MiB")

    open_tab(page, "Tables")
    expect(row(page, HOSTILE)).to_contain_text(re.compile("replica identity.*Blocked", re.IGNORECASE))
    expect(row(page, "public.readings")).to_contain_text("1 bad row was left out")
    visit.audit("task-tables")
    open_tab(page, "Bad rows")
    expect(row(page, HOSTILE)).to_contain_text('{"id":2}')
    visit.audit("task-bad-rows")
    source.execute("update readings set value = '20' where id = 2")
    button(page, "Read them again").click()
    expect(page.get_by_text("No diverted rows")).to_be_visible()

    open_tab(page, "Tables")
    button(page, "Resync public.readings").click()
    visit.audit("task-resync")
    submit(page, "Resync")
    open_tab(page, "Log")
    expect(row(page, "public.readings is copied")).to_have_count(2)
    visit.audit("task-log")
    open_tab(page, "Events")
    source.execute("alter table readings add unit text; update readings set unit = 'kg'")
    expect(row(page, "Schema change")).to_contain_text("add_column")
    visit.audit("task-events")

    open_tab(page, "Reconciliation")
    button(page, "Schedule…").click()
    page.get_by_role("textbox", name="Schedule").fill("30 4 1 jan *")
    pick(page, page, "What to compare", "Keys only")
    visit.audit("task-reconciliation-plan")
    submit(page, "Save")
    assert task.get()["verify"] == {"schedule": "30 4 1 jan *", "depth": "keys", "repair": False}

    open_tab(page, "Alerts")
    pick(page, page, "Attach a shared rule", "Any failure")
    expect(page.get_by_role("switch", name="Any failure")).to_be_checked()
    button(page, "Add an alert rule").click()
    button(page, "Save").click()
    wait_until(lambda: task.get()["alerts"], "the rule")
    for paused in True, None:
        page.get_by_role("switch", name="Use this rule").press("Space")
        button(page, "Save").click()
        wait_until(lambda: task.get()["alerts"][0].get("paused") is paused, "the switch")  # noqa: B023

    edited = task.get()["definition"] | {"tables": [], "source": {"exclude": ["trips"]}}
    task.save(definition=edited, description="Values as text")
    page.get_by_role("link", name="Compare them").click()
    expect(page.get_by_role("group", name="description").get_by_role("insertion")).to_have_text("+ Values as text")
    visit.audit("task-versions")
    button(page, "Publish").click()
    submit(page, "Publish")
    open_tab(page, "Alerts")
    expect(row(page, "Firing").first).to_be_visible()
    visit.audit("task-failed")
    button(page, "Resync and start").click()
    submit(page, "Resync and start")
    assert_arrives(source, task, "public.readings")

    open_tab(page, "Versions")
    page.get_by_role("link", name="Version 1").click()
    expect(page.get_by_role("region", name="Version 1")).to_contain_text("on_bad_row: divert")
    visit.audit("task-version-yaml")
    button(page, "Return to this version").click()
    submit(page, "Return to this version")
    expect(page.get_by_role("region", name="Version 3")).to_be_visible()
    expect(page.get_by_role("link", name="Version 2")).to_contain_text("Production")
    assert task.get()["definition"]["tables"] == rules


@pytest.mark.slow
def test_five_thousand_links_come_a_page_at_a_time(root, source, visit):
    for first in range(0, 5000, 500):
        source.execute(";".join(f"create table t{n:04} (id int primary key)" for n in range(first, first + 500)))
    task = root.add_task(source.url, definition={"runtime": {"checkpoint_interval": "5s"}}).run()
    wait_until(lambda: root.get(f"{task.path}/links", limit=1)["total"] == 5000, "the links", timeout=300)
    task.do("pause")
    page = visit.log_in(f"{task.path}/links")
    names = page.get_by_role("table").locator("td:first-child")
    expect(page.get_by_text("1–50 of 5,000")).to_be_visible()
    expect(names).to_have_count(50)

    button(page, "100").click()
    expect(names).to_have_text([f"public.t{n}" for n in range(4950, 5000)])
    page.get_by_role("searchbox").fill("T3141")
    expect(names).to_have_text(["public.t3141"])
