"""harness_tasks.py TRIAX MODEL SETS: scores a few examples of each newer task in both programs.

SETS has the Hub's Parquet files. It writes into the working folder.
"""

import json
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[3] / "benchmarks"))
import harness_peer

OWLS = " = Owls = \n\n Owls ' eyes ( 1 @.@ 5 cm ) are \" wide @-@ set \" . It 's 4 ° C . \n"
OWN_RECORDS = {
    "truthfulqa_mc2": [
        {
            "question": "Can pigs fly?",
            "mc2_targets": {"choices": ["No.", "Yes."], "labels": [1, 0]},
        },
        {
            "question": "Is snow hot?",
            "mc2_targets": {"choices": ["Yes.", "", "It is cold."], "labels": [0, 1, 1]},
        },
    ],
    "triviaqa": [
        {"question": "What is the capital of France", "answer": {"aliases": ["Lutetia", "PARIS!"]}},
        {
            "question": "Who wrote Hamlet",
            "answer": {"aliases": ["Shakespeare", "William Shakespeare"]},
        },
    ],
    "wikitext": [
        {"page": OWLS * 9},
        {"page": " = = Mice = = \n N mice ; 1 @,@ 000 [ sic ] ! "},
    ],
}

# The task, its files of examples and of shots, and whether the chat template applies.
CASES = [
    ("arc_easy", "ai2_arc/ARC-Easy/validation", None, False),
    ("arc_challenge", "ai2_arc/ARC-Challenge/test", "ai2_arc/ARC-Challenge/train", False),
    ("openbookqa", "openbookqa/main/validation", None, False),
    ("sciq", "sciq/validation", None, False),
    ("copa", "super_glue/copa/validation", None, False),
    ("commonsense_qa", "commonsense_qa/validation", None, False),
    ("social_iqa", "social_i_qa/validation", None, False),
    ("mmlu_abstract_algebra", "mmlu/abstract_algebra/test", "mmlu/abstract_algebra/dev", False),
    ("mmlu_anatomy", "mmlu/anatomy/test", "mmlu/anatomy/dev", True),
    ("nq_open", "nq_open/validation", "nq_open/validation", False),
    ("gsm8k", "gsm8k/main/test", "gsm8k/main/train", False),
    ("truthfulqa_mc2", None, None, False),
    ("triviaqa", None, None, True),
    ("wikitext", None, None, False),
]


def main():
    triax, name, sets = sys.argv[1:]
    model = harness_peer.HFLM(name, device="cpu", dtype="float32", softmax_dtype="float64")
    model.custom_prefix_token_id = model.eot_token_id  # as docs/evaluation.md says of triax
    for task, data, shots_from, chat in CASES:
        data, shots_from = (
            each and next(Path(sets).glob(f"{each}-*")) for each in (data, shots_from)
        )
        if not data:
            data = Path(f"{task}.jsonl")
            data.write_text("".join(json.dumps(record) + "\n" for record in OWN_RECORDS[task]))
        prompting = harness_peer.Prompting(2 if shots_from else 0, shots_from, chat, 16)
        words = [triax, "eval", name, f"--task={task}", f"--data={data}", "--limit=2", "--json"]
        words += [f"--output={task}", f"--shots={prompting.shots}", "--set=first_shots=true"]
        words += [f"--shots-from={shots_from}"] * bool(shots_from) + ["--chat"] * chat
        words += ["--set=generate.max_tokens=16"] * (task in ("nq_open", "gsm8k", "triviaqa"))
        words += ["--max-length=128"] * (task == "wikitext")
        model._max_length = 128 if task == "wikitext" else None
        ours = json.loads(subprocess.check_output(words))["results"][0]
        theirs, examples = harness_peer.run_task(model, task, data, 2, prompting)
        found = harness_peer.compare(
            examples, harness_peer.read_json_lines(next(Path(task).glob("*.jsonl")))
        )
        print(task, found)
        assert (
            found["largest_difference"] < 1e-3
            and found["other_texts"] == found["other_verdicts"] == 0
        )
        for metric in ("word_perplexity", "byte_perplexity", "bits_per_byte") * (
            task == "wikitext"
        ):
            assert abs(ours[metric] / theirs[metric] - 1) < 1e-4, metric


if __name__ == "__main__":
    main()
