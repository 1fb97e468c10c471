"""render.py TEMPLATES MODEL: what transformers makes of conversations under each template there.

It prints JSON: the conversations, and for each template the texts, or null where it raises. Under a
template with a generation tag it also gives MODEL's ids and assistant masks.
"""

import json
import sys
from pathlib import Path

from transformers import AutoTokenizer


def turns(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]


SYSTEM = [{"role": "system", "content": "Be brief.\n"}]
ARGUMENTS = {
    "city": 'São "Paulo"\n',
    "days": 3,
    "exact": False,
    "scale": 0.5,
    "at": [1, {"a": None}],
}
CALL = {
    "type": "function",
    "id": "abcdefghi",
    "function": {"name": "weather", "arguments": ARGUMENTS},
}
PROPERTIES = {
    "city": {"type": "string", "description": "Which <one>", "enum": ["Zürich", "Oslo"]},
    "days": {"type": "array", "description": "When", "items": {"type": "integer"}},
}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "required": ["city"]}
TOOL = {"name": "weather", "description": "Looks it up.", "parameters": PARAMETERS}
WITH_TOOLS = [
    *turns("Rain?"),
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "dry", "name": "weather", "tool_call_id": "abcdefghi"},
    {"role": "assistant", "content": "No."},
]
RECORDS = [
    {"messages": turns("Hi", "Hello there.")},
    {"messages": SYSTEM + turns("One?", "Un 😀", "Two, 二?", "Deux.\n\n- a\n- b")},
    {"messages": turns("  padded \n", "\n also\t", "And?")},
    {
        "messages": turns(
            "Why?", "<think>\nHm.\n</think>\n\nSo.", "Sure?", "<think>Yes</think>Quite."
        )
    },
    {"messages": SYSTEM + turns("Go"), "chat_template_kwargs": {"enable_thinking": False}},
    {"messages": WITH_TOOLS, "tools": [{"type": "function", "function": TOOL}]},
]


def apply(tokenizer, template, record, **options):
    try:
        return tokenizer.apply_chat_template(
            record["messages"],
            tools=record.get("tools"),
            chat_template=template,
            **record.get("chat_template_kwargs", {}),
            **options,
        )
    except Exception:
        return None


def main():
    tokenizer = AutoTokenizer.from_pretrained(sys.argv[2])
    results = {}
    for path in sorted(Path(sys.argv[1]).glob("*.jinja")):
        template = path.read_text()
        texts = [
            apply(tokenizer, template, record, tokenize=False, add_generation_prompt=asks)
            for record in RECORDS
            for asks in (False, True)
        ]
        results[path.name] = {"texts": texts}
        if "endgeneration" in template:
            marked = apply(tokenizer, template, RECORDS[1], return_assistant_tokens_mask=True)
            if marked is not None:
                results[path.name] |= {
                    "ids": marked["input_ids"],
                    "mask": marked["assistant_masks"],
                }
    print(json.dumps({"records": RECORDS, "templates": results}))


main()
