"""datatrove_peer.py TRIAX FILE...: runs each filter in both programs, on JSON Lines with "text".

It prints for each filter the documents on which they differ, in verdict or in the text that is
kept, and how far their counts of each reason differ. It writes into the working folder.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from datatrove.data import Document
from datatrove.pipeline import filters
from datatrove.pipeline.formatters import PIIFormatter


def mask(document):
    document.text = PIIFormatter().format(document.text)  # a new one, which starts its cycle anew
    return True


PEERS = {
    "[gopher_repetition]": filters.GopherRepetitionFilter().filter,
    "[gopher_quality]": filters.GopherQualityFilter().filter,
    "[fineweb]": filters.FineWebQualityFilter().filter,
    "[c4]": filters.C4QualityFilter().filter,
    "[c4]\nfilter_no_terminal_punct = false": filters.C4QualityFilter(
        filter_no_terminal_punct=False
    ).filter,
    "[pii]": mask,
}


def run_triax(triax, table):
    recipe = 'output = "corpus"\nsources = [{ name = "web", paths = "all.jsonl" }]\n'
    Path("recipe.toml").write_text(recipe + table)
    stats = subprocess.check_output([triax, "curate", "recipe.toml", "--overwrite", "--json"])
    records = [
        json.loads(line)
        for part in Path("corpus/web").iterdir()
        for line in part.read_bytes().splitlines()
    ]
    reasons = list(json.loads(stats)["stages"].values())[-1]["web"]["reasons"]
    return {record["id"]: record["text"] for record in records}, Counter(reasons)


def main():
    triax, *files = sys.argv[1:]
    texts = [
        json.loads(line)["text"] for file in files for line in Path(file).read_bytes().splitlines()
    ]
    texts = [text for text in texts if text.strip()]
    lines = [json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(texts)]
    Path("all.jsonl").write_text("".join(lines))
    ours = {table: run_triax(triax, table) for table in PEERS}
    results = {table: {"documents": len(texts), "dropped": 0, "differ": []} for table in PEERS}
    for number, text in enumerate(texts):  # the outer loop, since datatrove caches a text's words
        for table, peer in PEERS.items():
            document = Document(text, str(number))
            verdict = peer(document)
            kept, reasons = ours[table]
            if verdict is not True:
                reasons[verdict[1]] -= 1
                results[table]["dropped"] += 1
            if kept.get(number) != (document.text if verdict is True else None):
                results[table]["differ"].append(number)
    for table, (_, reasons) in ours.items():
        results[table]["reasons"] = {reason: count for reason, count in reasons.items() if count}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
