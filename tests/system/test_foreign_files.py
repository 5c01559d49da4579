"""Calve carries on from data files that another engine wrote in its own way."""

import pyarrow.parquet as pq
import pytest
from pyiceberg.io.pyarrow import schema_to_pyarrow

from harness.compare import assert_equal
from harness.readers import PYICEBERG

DELTAS = {"id": "DELTA_BINARY_PACKED", "n": "DELTA_BINARY_PACKED", "cents": "DELTA_BYTE_ARRAY"}
STREAMS = dict.fromkeys(["id", "n", "ratio", "cents"], "BYTE_STREAM_SPLIT")
WAYS = {
    "snappy": {"compression": "snappy"},
    "lz4 and v2 pages": {"compression": "lz4", "data_page_version": "2.0"},
    "deltas and prefixes": {"use_dictionary": False, "column_encoding": DELTAS | {"name": "DELTA_BYTE_ARRAY"}},
    "byte streams": {"use_dictionary": False, "column_encoding": STREAMS | {"name": "DELTA_LENGTH_BYTE_ARRAY"}},
}


@pytest.mark.parametrize("way", WAYS)
def test_changes_apply_to_files_written_with(source, task, lake, way):
    source.execute("""
        create table t (id bigint primary key, n int, ratio float8, cents numeric(30, 2), name text);
        insert into t select hashtextextended(g::text, 0), nullif(hashint4(g), hashint4(7)), g / 7.0, g * -1.01,
                             case when g % 9 > 0 then repeat('é', g % 5) || g end from generate_series(1, 5000) g
    """)
    task.once()
    table = lake.table("public.t")
    path = lake.folder("public.t") / "data" / "theirs.parquet"
    rows = table.scan().to_arrow().cast(schema_to_pyarrow(table.schema()))
    pq.write_table(rows, path, data_page_size=4000, write_batch_size=300, row_group_size=2000, **WAYS[way])
    with table.transaction() as rewrite:
        rewrite.delete("true")
        rewrite.add_files([f"file://{path}"])

    # So many that Calve rewrites the file, and so reads every column.
    source.execute("delete from t where id % 2 = 0")
    task.once()
    assert f"file://{path}" not in [scan.file.file_path for scan in lake.table("public.t").scan().plan_files()]
    assert_equal(source, lake, "public.t", [PYICEBERG])
    assert task.table("public.t")["copies"] == 1
