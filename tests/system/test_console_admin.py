"""The console's settings, accounts, templates and alerts. The channel is a webhook to a loopback receiver."""

import json
import re

import pytest
from playwright.sync_api import expect

from harness.api import USER_PASSWORD, Client, ServedTask
from harness.lake import Lake
from harness.readers import PYICEBERG
from harness.wait import eventually, wait_until
from server_support import assert_arrives

HOSTILE = "<img src=x onerror=alert(1)>"


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def choose(page, label, option):
    page.get_by_role("combobox", name=label, exact=True).click()
    page.get_by_role("option", name=option).click()


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def open_section(page, name):
    page.get_by_role("navigation").first.get_by_role("link", name=name).click()


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def submit(page, fields):
    """Fills in the open dialog, and sends it with the keyboard."""
    for label, text in fields.items():
        page.get_by_role("dialog").get_by_label(label).first.fill(text)
    page.keyboard.press("Enter")


@pytest.mark.slow
def test_an_administrator_adds_a_viewer_who_can_only_look(api, root, visit, hooks):
    root.post("channels", name="ops", type="webhook", url=hooks.url)
    root.post("rules", name="slow", rule={"when": "lag", "above": 90, "notify": ["ops"]})
    page = visit.log_in("settings/server")
    press(page, "New user")
    submit(page, {"User name": HOSTILE, "Password": "short"})
    expect(page.get_by_text("password must have at least 10 characters")).to_be_visible()
    visit.refused(422)
    submit(page, {"Password": USER_PASSWORD})
    expect(row(page, HOSTILE)).to_contain_text("Enabled")
    visit.audit("settings-users")
    page.get_by_text("This workspace", exact=True).click()
    expect(page.get_by_role("combobox", name=f"Role of {HOSTILE}")).to_have_value("Viewer")
    open_tab(page, "Audit log")
    expect(row(page, "saveMember")).to_contain_text(f"{HOSTILE} as viewer")

    page.context.clear_cookies()
    page.evaluate("localStorage.setItem('calve-language', 'zh-CN')")
    visit.log_in("settings", HOSTILE)
    expect(page.get_by_role("tab")).to_have_text(["成员", "默认 DDL 策略"])
    expect(row(page, HOSTILE)).to_contain_text("访客")
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    open_section(page, "告警")
    open_tab(page, "公共规则")
    expect(row(page, "slow")).to_contain_text("延迟超过 90 秒，持续 5 分钟")
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)

    press(page, HOSTILE)
    page.get_by_role("menuitem", name="密码与令牌").click()
    press(page, "新建令牌")
    submit(page, {"名称": "pipeline", "有效天数": "30"})
    token = page.get_by_role("textbox", name="令牌", exact=True).input_value()
    visit.audit("account-token")
    lines = page.get_by_role("dialog").locator("pre").inner_text().splitlines()
    exported = dict(line.removeprefix("export ").split("=", 1) for line in lines[:-1])
    api.calve.run(*lines[-1].split()[1:], env=exported)
    press(page, "我已复制")
    press(row(page, "pipeline"), "撤销")
    press(page.get_by_role("dialog"), "撤销")
    expect(page.get_by_text("还没有令牌")).to_be_visible()
    Client(api, {"Authorization": f"Bearer {token}"}).call("GET", "/me", expect=401)


@pytest.mark.slow
def test_the_settings_of_the_server_are_changed(api, root, visit, tmp_path):
    editor = root.add_user("analyst", "editor")
    page = visit.log_in("settings")
    choose(page, "Role of analyst", "Admin Edits")
    wait_until(lambda: editor.get("/me")["workspaces"][0]["role"] == "admin", "the new role")
    visit.audit("settings-members")
    press(row(page, "analyst"), "Remove")
    press(page.get_by_role("dialog"), "Remove")
    expect(page.get_by_text("No members yet")).to_be_visible()
    press(page, "Add a member")
    submit(page, {"User name": "analyst"})
    expect(page.get_by_role("combobox", name="Role of analyst")).to_have_value("Viewer")

    open_tab(page, "Workspace name")
    page.get_by_role("textbox", name="Name").fill("Sales")
    press(page, "Save")
    expect(page.get_by_text("These apply to the workspace “Sales”")).to_be_visible()
    visit.audit("settings-name")

    page.get_by_text("The whole server").click()
    press(row(page, "analyst"), "Actions")
    page.get_by_role("menuitem", name="Disable the user").click()
    press(page.get_by_role("dialog"), "Disable the user")
    expect(row(page, "analyst")).to_contain_text("Disabled")
    editor.call("GET", "/me", expect=401)

    open_tab(page, "Workspaces")
    press(page, "New workspace")
    submit(page, {"Name": "Finance"})
    expect(row(page, "Finance")).to_be_visible()
    visit.audit("settings-workspaces")
    press(row(page, "Finance"), "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(row(page, "Finance")).to_have_count(0)

    open_tab(page, "Resource groups")
    press(page, "New resource group")
    submit(page, {"Name": "nightly", "Capacity": "12"})
    expect(row(page, "nightly")).to_contain_text("0 of 12")
    visit.audit("settings-groups")

    open_tab(page, "Lake folders")
    press(page, "Add a folder")
    page.get_by_label("Folder 1").fill(str(tmp_path))
    press(page, "Save")
    wait_until(lambda: root.get("/settings")["lake_folders"] == [str(tmp_path)], "the folder")
    visit.audit("settings-folders")

    open_tab(page, "Audit log")
    expect(row(page, "deleteWorkspace")).to_contain_text("Finance")
    visit.audit("settings-audit")

    visit.open("account")
    page.get_by_label("Current password").fill(USER_PASSWORD)
    for label in ("New password", "Type it again"):
        page.get_by_label(label).fill("another long password")
    visit.audit("account")
    press(page, "Change the password")
    expect(page.get_by_text("Your password is changed")).to_be_visible()
    Client(api).log_in(name="root", password="another long password")


def set_policy(visit):
    page = visit.log_in("settings/ddl")
    page.get_by_role("radiogroup", name="Drop column").get_by_text("Ignore it").click()
    press(page, "Save")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    visit.audit("settings-ddl")


def save_template(visit):
    page = visit.page
    open_section(page, "Templates")
    press(page, "New template")
    page.get_by_role("dialog").get_by_label("Name").fill("Orders only")
    choose(page, "Task", "model")
    press(page, "Save")
    expect(row(page, "Orders only")).to_contain_text("model (postgres")
    visit.audit("templates")
    press(page, "Orders only")
    expect(page.get_by_role("dialog")).to_contain_text("public.orders")
    visit.audit("template")


def start_from_template(visit):
    page = visit.page
    page.get_by_role("dialog").get_by_role("link", name="Start a task from it").click()
    page.get_by_role("textbox", name="Name", exact=True).fill("sales")
    page.get_by_role("navigation", name="Steps of the wizard").get_by_role("link", name="Runtime").click()
    expect(page.get_by_role("radiogroup", name="Drop column").get_by_label("Ignore it")).to_be_checked()
    rule = page.get_by_role("group", name="Alert rule 1")
    expect(rule).to_contain_text("Lag above 2 min for 5 min")
    press(rule, "Edit")
    rule.get_by_role("textbox", name="Threshold", exact=True).fill("10")
    expect(rule).to_contain_text("Lag above 10 min for 5 min")
    press(rule, "Test")
    press(page, "Send a test message")
    expect(page.get_by_text("It was delivered")).to_be_visible()
    visit.audit("own-rules")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Save and start").last.click()
    expect(page).to_have_url(re.compile(r"/tasks/\d+$"))


def add_channel(visit, hooks):
    page = visit.page
    open_section(page, "Alerts")
    open_tab(page, "Channels")
    press(page, "New channel")
    submit(page, {"Name": HOSTILE, "URL": f"{hooks.url}/hook", "Signing secret": "a signing secret"})
    hooks.answers["/hook"] = [(503, b"")]
    press(row(page, HOSTILE), "Test")
    expect(page.get_by_text(f"This sends a real message to {HOSTILE}.")).to_be_visible()
    press(page, "Send a test message")
    expect(page.get_by_role("dialog")).to_contain_text("it answered with the status 503")
    visit.audit("channels")
    page.keyboard.press("Escape")
    press(row(page, HOSTILE), "Edit")
    expect(page.get_by_role("group", name="Signing secret")).to_contain_text("It is set")
    visit.audit("channel")
    press(page, "Save")


def attach_rule(visit):
    page = visit.page
    open_tab(page, "Shared rules")
    press(page, "New shared rule")
    page.get_by_role("dialog").get_by_label("Name").fill("Columns")
    choose(page, "Alert when", "The schema changes")
    for label, option in {"Kinds of change": "Drop column", "Channels to notify": HOSTILE}.items():
        choose(page, label, option)
        page.keyboard.press("Tab")
    submit(page, {"Recovers after": "61"})
    expect(page.get_by_text("`for` must be from 5s to 1h")).to_be_visible()
    visit.refused(422)
    visit.audit("rule")
    choose(page, "Unit of Recovers after", "s")
    submit(page, {"Recovers after": "5"})
    expect(page.get_by_text("Schema change: Drop column")).to_be_visible()

    page.get_by_role("checkbox", name="Select every task shown").check()
    press(page, "Attach the rule")
    expect(row(page, "Watching")).to_have_count(2)
    page.get_by_role("checkbox", name="model").check()
    press(page, "Pause it")
    expect(row(page, "model")).to_contain_text("Rule paused")
    visit.audit("rule-tasks")
    press(page, "Test")

    def is_delivered():
        """It is refused until the channel's gap after the first test is over."""
        with page.expect_response("**/rule-tests") as answer:
            press(page, "Send a test message")
        return answer.value.json()["delivered"]

    wait_until(is_delivered, "the rule's test")
    expect(page.get_by_text("It was delivered")).to_be_visible()
    page.get_by_role("link", name="Shared rules").click()
    expect(row(page, "Columns")).to_contain_text("2 tasksPaused for 1")
    visit.audit("rules")


@pytest.mark.slow
def test_a_policy_a_template_and_a_shared_rule_shape_a_new_task(root, source, visit, hooks):
    source.execute("create table orders (id int primary key, note text); insert into orders values (1, 'first')")
    source.execute("create table other (id int primary key)")
    root.post("channels", name="pager", type="webhook", url=f"{hooks.url}/pager")
    own = [{"when": "lag", "notify": ["pager"]}]
    model = root.add_task(source.url, "model", definition={"source": {"include": ["public.orders"]}}, alerts=own)
    page = visit.page
    set_policy(visit)
    save_template(visit)
    start_from_template(visit)
    (made,) = root.items("tasks", search="sales")
    assert len(hooks.at("/pager")) == 1
    task = ServedTask(root, made["id"], model.lake)
    assert task.get()["alerts"][0]["above"] == "10m"
    assert_arrives(source, task, "public.orders")
    add_channel(visit, hooks)
    attach_rule(visit)

    open_tab(page, "Alert history")
    source.execute("alter table orders drop note; insert into orders values (2)")
    expect(row(page, "sales")).to_contain_text("public.orders: drop_column")
    expect(row(page, "sales")).to_contain_text("Recovered")
    choose(page, "Task", "model")
    expect(page.get_by_text("Nothing matches").first).to_be_visible()
    choose(page, "Task", "sales")
    expect(row(page, "sales")).to_be_visible()
    visit.audit("alerts")
    open_tab(page, "Deliveries")
    expect(row(page, "A recovery of sales")).to_contain_text("Delivered")
    expect(row(page, "Not delivered")).to_contain_text("503")
    visit.audit("deliveries")
    assert all("X-Calve-Signature" in request.headers for request in hooks.at("/hook"))
    notices = [notice for request in hooks.at("/hook") for notice in json.loads(request.body)["notices"]]
    assert [notice["state"] for notice in notices] == ["test", "test", "firing", "recovered"]

    open_section(page, "Templates")
    press(row(page, "Orders only"), "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_text("No templates yet")).to_be_visible()

    def keeps_the_dropped_column():
        assert sorted(PYICEBERG.read(Lake(task.lake), "public.orders").rows) == [(1, "first"), (2, None)]

    eventually(keeps_the_dropped_column)
    assert Lake(task.lake).tables() == [("public", "orders")]
