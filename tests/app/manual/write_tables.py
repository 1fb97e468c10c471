"""Write a JSON Lines file again as pyarrow and pandas do, into the working folder."""

import datetime
import decimal
import json
import sys

import pyarrow as pa
import pyarrow.parquet as pq

with open(sys.argv[1]) as lines:
    texts = [json.loads(line)["text"] for line in lines]
count = len(texts)
table = pa.table(
    {
        "id": range(count),
        "text": texts,
        "meta": [{"tags": ["a", None], "score": 0.5, "good": True}] * count,
        "day": [datetime.date(2020, 1, 2)] * count,
        "picture": [b"\xff\xd8"] * count,
        "price": [decimal.Decimal("1.50")] * count,
        "half": pa.array([0.5] * count).cast(pa.float16()),
        "whole": [2.0] * count,
        "wait": [datetime.timedelta(seconds=3)] * count,
        "at": [datetime.datetime(2020, 1, 2, 3, 4, 5, 6)] * count,
    }
)
pq.write_table(table, "snappy.parquet", row_group_size=70)
pq.write_table(table, "zstd.parquet", compression="zstd", use_dictionary=False)
pq.write_table(table, "nameless")
for name, kind in {"large": pa.large_string(), "bytes": pa.binary()}.items():
    pq.write_table(pa.table({"text": pa.array(texts, kind)}), f"{name}.parquet")
pq.write_table(pa.table({"text": pa.array(texts).dictionary_encode()}), "category.parquet")
for name, open_file in {"stream": pa.ipc.new_stream, "file": pa.ipc.new_file}.items():
    with open_file(f"{name}.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=100)
table.to_pandas().drop(columns="picture").to_csv("pandas.csv")
table.to_pandas().drop(columns="picture").to_csv("pandas.tsv.gz", sep="\t", index=False)

pq.write_table(pa.table({"text": ["a", None]}), "null.parquet")
quiz = {"goal": ["a", "b"], "sol1": ["c", "d"], "sol2": ["e", "f"], "label": [0, 1]}
pq.write_table(pa.table(quiz), "validation-00000-of-00001.parquet")
