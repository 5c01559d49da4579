"""Fixtures for the system tests. See docs/testing.md."""

import gc
import os
from contextlib import ExitStack

import pytest

from harness.api import Api
from harness.browser import Visit, chromium
from harness.calve import Calve, Task, environment_without_credentials
from harness.checkout import Missing
from harness.lake import Lake
from harness.mirror import Mirror
from harness.mysql import MySqlDatabase
from harness.mysql_server import MySqlServer
from harness.postgres import PostgresDatabase
from harness.postgres_server import DEBIAN_MAJOR, PostgresServer
from harness.receivers import HttpReceiver, MailReceiver

ALL_MAJORS = [14, 15, 16, 17, 18]
MAIN_MYSQLS = ["mysql8.4", "mysql8.4-gtid", "mariadb"]
OTHER_MYSQLS = ["mysql5.7-gtid", "mysql8.0", "mysql9-gtid"]
# They are there for what differs between versions, so further seeds and variants of a test leave them out.
OTHER_VERSIONS = [14, 16, 17, *OTHER_MYSQLS]
REPEAT = pytest.mark.slow("repeat")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="add the slow tests and every version of each server")


def pytest_configure():
    pytest.register_assert_rewrite("target_scenarios")
    environment = environment_without_credentials()
    os.environ.clear()
    os.environ.update(environment)


def mysql_parameters(names, *wanted, without=None, since=0, slow=False, usual=None):
    """The servers whose names hold a wanted text. `since` leaves out older MySQL, but never MariaDB.

    Without --all, just the `usual` ones run, which by default is the first. `slow` leaves all to --all, or those whose
    names hold that text.
    """
    names = [
        name
        for name in names
        if any(text in name for text in wanted or [""])
        and not (without and without in name)
        and (name == "mariadb" or float(name.removeprefix("mysql").removesuffix("-gtid")) >= since)
    ]
    quick = [name for name in names if name in MAIN_MYSQLS and slow is not True and not (slow and slow in name)]
    return [
        pytest.param(name, marks=[] if name in (quick[:1] if usual is None else usual) else REPEAT) for name in names
    ]


def postgres_parameters(majors, usual=(DEBIAN_MAJOR,)):
    return [pytest.param(major, id=f"pg{major}", marks=[] if major in usual else REPEAT) for major in majors]


def pytest_generate_tests(metafunc):
    """`major` is a number for PostgreSQL, and otherwise the name of a MySqlServer."""
    marker = metafunc.definition.get_closest_marker
    mysql, every_major, every_source = marker("mysql"), marker("every_major"), marker("every_source")
    if marker("major") and not every_major:
        return
    if mysql:
        metafunc.parametrize("major", mysql_parameters(MAIN_MYSQLS + OTHER_MYSQLS, *mysql.args, **mysql.kwargs))
    elif every_major or every_source:
        servers = (
            postgres_parameters(ALL_MAJORS, **every_major.kwargs)
            if every_major
            else postgres_parameters([DEBIAN_MAJOR])
        )
        if every_source:
            names = MAIN_MYSQLS + OTHER_MYSQLS if every_major else MAIN_MYSQLS
            servers += mysql_parameters(names, *every_source.args, **every_source.kwargs)
        metafunc.parametrize("major", servers)


def is_wanted(item, run_all):
    if not run_all:
        return not item.get_closest_marker("slow")
    case = getattr(item, "callspec", None)
    return not (case and case.params.get("major") in OTHER_VERSIONS and pytest.mark.slow.mark in case.marks)


def pytest_collection_modifyitems(config, items):
    run_all = config.getoption("--all")
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item, run_all)])
    items[:] = [item for item in items if is_wanted(item, run_all)]


def pytest_collection_finish():
    gc.freeze()  # or each full collection would go through all that was imported


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A test that lacks a server or a sample is skipped by name, except in CI."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(Missing) and os.environ.get("CI") != "true":
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, str(call.excinfo.value))
    return report


@pytest.fixture
def major(request):
    marker = request.node.get_closest_marker("major")
    return marker.args[0] if marker else DEBIAN_MAJOR


def new_server(major, **options):
    return (MySqlServer.quick if isinstance(major, str) else PostgresServer)(major, **options)


@pytest.fixture(scope="session")
def shared_server():
    """Gives the session's server of a major version, starting it on first use."""
    servers = {}
    with ExitStack() as stack:

        def server_of(major):
            if major not in servers:
                servers[major] = stack.enter_context(new_server(major))
            return servers[major]

        yield server_of


@pytest.fixture
def server(request, major, shared_server):
    marker = request.node.get_closest_marker("own_server")
    with ExitStack() as stack:
        server = stack.enter_context(new_server(major, **marker.kwargs)) if marker else shared_server(major)
        start = server.log.stat().st_size
        yield server
        with server.log.open("rb") as log:
            log.seek(start)
            print(f"The server's log:\n{log.read()[-5000:].decode(errors='replace')}")


@pytest.fixture
def source(server):
    with (MySqlDatabase if isinstance(server, MySqlServer) else PostgresDatabase)(server) as database:
        yield database


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path / "lake")


@pytest.fixture
def calve(tmp_path):
    with Calve(tmp_path) as calve:
        yield calve
        # pytest shows this only when the test has failed.
        for process in [process for process in calve.processes if process.stderr or process.code][-12:]:
            print(process)


@pytest.fixture
def task(source, calve, lake):
    return Task(calve, source.url, lake.path)


@pytest.fixture
def mirror(source, task, lake):
    return Mirror(source, task, lake)


@pytest.fixture
def api(calve):
    api = Api(calve).start()
    yield api
    api.stop()
    assert not api.task_processes()


@pytest.fixture
def root(api):
    return api.set_up()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, api, pytestconfig):
    visit = Visit(browser, api, both_themes=pytestconfig.getoption("--all"))
    yield visit
    visit.close()


@pytest.fixture
def hooks():
    with HttpReceiver() as receiver:
        yield receiver


@pytest.fixture
def mailbox():
    with MailReceiver() as receiver:
        yield receiver
