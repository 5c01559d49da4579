"""The demo and the benchmarks still run, at sizes too small to time anything."""

import os
import re
import subprocess
from urllib.error import URLError
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from bench import chart, kafka_target, layouts, mysql, scale, targets
from bench.peers.outputs import IcebergTable
from bench.reference import Reference
from bench.scenarios import SCENARIOS
from bench.workloads import TRIPS
from harness.checkout import ROOT, calve_binary
from harness.wait import wait_until


def run_script(name, *arguments):
    command = [ROOT / "scripts" / name, *arguments]
    done = subprocess.run(command, env=os.environ | {"CALVE": str(calve_binary())}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_finds_its_lake_equal():
    assert "Tables: 3 equal." in run_script("demo", "--seconds", "2")


@pytest.mark.slow
def test_the_demo_of_the_console_opens_on_moving_charts(browser):
    command, env = [ROOT / "scripts/demo", "--console"], os.environ | {"CALVE": str(calve_binary())}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as demo:
        try:
            lines = (line.split() for line in demo.stdout if line.startswith(("Open", "User", "Password")))
            url, user, password = (next(lines)[1] for _ in range(3))
            page = browser.new_page()
            page.goto(url)
            page.get_by_label("User name").fill(user)
            page.get_by_label("Password", exact=True).fill(password)
            page.keyboard.press("Enter")
            chart = page.get_by_role("region", name="Changes a second")

            def shown():
                return chart.text_content(), chart.locator("canvas").evaluate("canvas => canvas.toDataURL()")

            expect(chart).to_have_text(re.compile(r"Inserts[1-9].*Updates[1-9].*Deletes[1-9]"))
            first = shown()
            wait_until(lambda: all(now != then for now, then in zip(shown(), first, strict=True)), "the chart to move")
            expect(page.get_by_role("group", name="Reconciliation")).to_contain_text("Passed")
            page.close()
        finally:
            demo.terminate()
    with pytest.raises(URLError, match="refused"):
        urlopen(url)


def test_the_chart_shows_the_manuals_figures():
    assert chart.CHART.read_text() == chart.draw(chart.read_paths(chart.PAGE.read_text()))


@pytest.mark.slow
def test_every_benchmark_runs():
    output = run_script("bench", *SCENARIOS, "--rows", "5000", "--runs", "1")
    assert output.count("equal to the source") == sum(map(len, SCENARIOS.values()))


@pytest.mark.slow
@pytest.mark.mysql(mysql.SERVER)
def test_every_mysql_benchmark_runs(server):
    output = run_script("bench", *mysql.SCENARIOS, "--rows", "5000", "--runs", "1")
    assert output.count("equal to the source") == len(mysql.SCENARIOS)


@pytest.mark.slow
@pytest.mark.mysql(mysql.SERVER)
def test_the_benchmarks_of_layouts_and_scale_run(server):
    names = [*layouts.SCENARIOS, *scale.SCENARIOS]
    assert run_script("bench", *names, "--rows", "5000", "--runs", "1").count("equal to the source") == len(names)


@pytest.mark.slow
@pytest.mark.mysql(mysql.SERVER)
def test_the_benchmarks_of_database_targets_run(server):
    output = run_script("bench", *targets.SCENARIOS, "--rows", "5000", "--runs", "1")
    assert output.count("equals the source's") == len(targets.SCENARIOS)


@pytest.mark.slow
def test_the_benchmarks_of_kafka_as_a_target_run():
    output = run_script("bench", *kafka_target.SCENARIOS, "--rows", "5000", "--runs", "1")
    assert output.count("equal to the source") == len(kafka_target.SCENARIOS)


@pytest.mark.slow
@pytest.mark.mysql(mysql.SERVER)
def test_the_benchmarks_of_peers_run(server):
    assert run_script("bench", "peers", "--rows", "5000", "--runs", "1").count("equal to the source") == 5


@pytest.mark.slow
@pytest.mark.mysql(mysql.SERVER)
@pytest.mark.parametrize("route", [["--target", "lake"], ["--source", "postgres", "--shape", "json", "keyless"]])
def test_the_benchmark_of_shapes_runs(server, route):
    assert "found each target equal to the source" in run_script("bench", "shapes", "--size", "tiny", *route)


@pytest.mark.parametrize(
    "change", ["tip = tip + 0.01", "note = coalesce(note, '') || 'x'", "fare = total, total = fare"]
)
def test_the_benchmarks_notice_one_wrong_row(source, task, lake, tmp_path, change):
    source.server.psql(TRIPS.load(1000), source.name)
    task.once()
    Reference(source, TRIPS.table, tmp_path).check(lake)
    source.execute(f"update trips set {change} where id = 500")
    with pytest.raises(AssertionError, match="differs"):
        Reference(source, TRIPS.table, tmp_path).check(lake)
    with pytest.raises(AssertionError, match="differs"):
        Reference(source, TRIPS.table, tmp_path).check_rows(
            IcebergTable(lake.folder((source.schema, TRIPS.table))).scan()
        )
