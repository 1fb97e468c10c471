"""hub_data.py TRIAX MODEL: reads data sets from a stand-in for the Hub, in the working folder.

huggingface_hub checks the stand-in, and the cache that triax leaves.
"""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import huggingface_hub
import huggingface_hub.constants

COMMIT = "c" * 40


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def question(text):
    return {
        "question": text,
        "choices": {"text": ["moo", "hoot"], "label": ["A", "B"]},
        "answerKey": "A",
    }


SETS = {
    "allenai/ai2_arc": {
        "README.md": b"About",
        "ARC-Easy/test-00000-of-00001.jsonl": lines(question("cow"), question("ox")),
        "ARC-Easy/train-00000-of-00001.jsonl": lines(question("calf")),
        "ARC-Challenge/test-00000-of-00001.jsonl": lines(question("owl")),
    },
    "farm/text": {
        "data/train-0.jsonl": lines({"text": "the cat says"}, {"text": "the dog says"}),
        "data/test-0.jsonl": lines({"text": "the pig says"}),
        "../train.jsonl": lines({"text": "outside"}),
    },
}
downloads = []


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = unquote(self.path.split("?")[0]).split("/")
        is_api = parts[1] == "api"
        name = "/".join(parts[3:5] if is_api else parts[2:4])
        file = "/".join(parts[6:])
        if name not in SETS or not (is_api or file in SETS[name]):
            return self.send_error(404)
        siblings = [{"rfilename": each} for each in SETS[name]]
        body = (
            lines({"id": name, "sha": COMMIT, "siblings": siblings}) if is_api else SETS[name][file]
        )
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest())
        self.end_headers()
        if self.command == "GET":
            downloads.extend([] if is_api else [file])
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def main():
    triax, model = sys.argv[1:]
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    huggingface_hub.constants.HF_HUB_OFFLINE = False
    api = huggingface_hub.HfApi(endpoint=endpoint, token=False)
    assert api.dataset_info("farm/text", revision="main").sha == COMMIT
    theirs = api.hf_hub_download(
        "farm/text", "data/test-0.jsonl", repo_type="dataset", cache_dir="cache"
    )
    assert b"pig" in Path(theirs).read_bytes()

    def run(*words, offline="0"):
        variables = {
            "HF_ENDPOINT": endpoint,
            "HF_HUB_CACHE": os.path.abspath("cache"),
            "HF_HUB_OFFLINE": offline,
        }
        return subprocess.run(
            [triax, *words], env=os.environ | variables, capture_output=True, text=True
        )

    def result(*words, offline="0"):
        done = run("eval", model, "--json", *words, offline=offline)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["results"][0]

    assert "HF_HUB_OFFLINE" in run("eval", model, "--task=arc_easy", offline="1").stderr
    scored = result("--task=arc_easy", "--shots=1")
    assert scored["examples"] == 2 and scored["shots_hash"] != scored["data_hash"]
    assert scored["data"] == [f"hf:allenai/ai2_arc@{COMMIT}/ARC-Easy"]
    assert result("--task=arc_easy", "--shots=1", offline="1") == scored
    assert result("--task=arc_easy", "--data=hf:allenai/ai2_arc/ARC-Easy:train")["examples"] == 1
    assert result("--task=perplexity", "--data=hf:farm/text:test")["bytes"] == len("the pig says")
    assert "no such data set" in run("eval", model, "--suite=base").stderr

    tokenize = ["tokenize", "--tokenizer=tokenizer", "--output=from-hub"]
    assert "2 documents" in run(*tokenize, "hf:farm/text").stdout
    assert (
        "ARC-Challenge and ARC-Easy"
        in run(*tokenize, "--overwrite", "hf:allenai/ai2_arc:test").stderr
    )
    Path("recipe.toml").write_text(
        'output = "corpus"\nsources = [{ name = "farm", paths = "hf:farm/text" }]\n'
        '[decontaminate]\ntasks = [{ task = "arc_easy", data = "hf:allenai/ai2_arc/ARC-Easy" }]'
    )
    assert json.loads(run("curate", "recipe.toml", "--json").stdout)["documents"] == 2
    assert len(downloads) == len(set(downloads)) == 4, downloads
    cached = huggingface_hub.try_to_load_from_cache(
        "farm/text", "data/train-0.jsonl", "cache", repo_type="dataset"
    )
    assert b"dog" in Path(cached).read_bytes()


if __name__ == "__main__":
    main()
