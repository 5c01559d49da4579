import argparse
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from bench.shapes.catalog import SHAPES, Shape
from bench.shapes.servers import KINDS, Servers
from bench.shapes.table import HEADING, LEGEND, SIZES, line
from bench.shapes.traffic import pgbench
from bench.shapes.trial import Route, run_trial

ROUTES = [*(Route(kind, "lake") for kind in KINDS), *(Route("postgres", kind) for kind in KINDS)]
TINY_ROWS = 10
ROWS_PER_USUAL_ROW = 50  # of --rows
# Of the usual size. On the other routes, the server or the Python that feeds and reads it would take too long.
FULL_SIZE_SOURCES, SMALL_SIZE = ("postgres", "mysql"), 0.1


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench shapes", description="Times calve on shapes of data that nothing was tuned to."
    )
    choices = {"shape": list(SHAPES), "source": KINDS, "target": ("lake", *KINDS), "size": SIZES}
    for name, values in choices.items():
        parser.add_argument(f"--{name}", nargs="+", choices=values, default=values, help="by default, all")
    parser.add_argument("--rows", type=int, default=5_000_000, help="by which all sizes scale")
    return parser.parse_args()


def fits(shape: Shape, route: Route) -> bool:
    if shape.traffic is pgbench:
        return route.source == "postgres"
    is_sql = route.source in ("postgres", "mysql")
    return is_sql or (shape.traffic is None and all(table.declares_key for table in shape.tables))


def counts(shape: Shape, route: Route, rows: int) -> dict[str, int]:
    part = 1 if route.target == "lake" and route.source in FULL_SIZE_SOURCES else SMALL_SIZE
    usual = max(round(rows / ROWS_PER_USUAL_ROW * shape.size * part), 2)
    return dict(zip(SIZES, (TINY_ROWS, usual, 10 * usual), strict=True))


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))  # so that the servers are stopped and removed
    routes = [route for route in ROUTES if route.source in arguments.source and route.target in arguments.target]
    if not routes:
        sys.exit("there is no such route: every source goes into the lake, and postgres into every target")
    print(LEGEND)
    failures = 0
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="calve-bench-")))
        servers = Servers(stack, folder)
        for route in routes:
            print(f"\nFrom {route.source} into {route.target}\n{HEADING}", flush=True)
            run_trial(servers, SHAPES["plain"], route, TINY_ROWS)  # a new server is slow at its first of everything
            for shape in (SHAPES[name] for name in arguments.shape if fits(SHAPES[name], route)):
                try:
                    outcomes = {
                        size: run_trial(servers, shape, route, count)
                        for size, count in counts(shape, route, arguments.rows).items()
                        if size in arguments.size
                    }
                    print(line(shape.name, outcomes), flush=True)
                except (AssertionError, RuntimeError) as failure:
                    failures += 1
                    print(f"{shape.name:<9} FAILED: {failure}", flush=True)
    if failures:
        sys.exit(f"{failures} lines failed")
    print("\nDuckDB found each target equal to the source, after the copy, the backlog and compact")


main()
