"""clients.py TRIAX MODEL: OpenAI's client, lm-eval and bad requests against a server of MODEL."""

import gzip
import http.client
import json
import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import openai
import torch
from common import serving, triax
from lm_eval.api.instance import Instance
from lm_eval.models.openai_completions import LocalCompletionsAPI
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = sys.argv[2]
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
ENDLESS = {"prompt": "1, 2, 3, 4,", "max_tokens": 4000, "temperature": 0}
tokenizer = AutoTokenizer.from_pretrained(MODEL)
peer = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


def check_chat(client):
    inputs = tokenizer.apply_chat_template(
        QUESTION, add_generation_prompt=True, return_tensors="pt"
    )
    length = inputs["input_ids"].shape[1]
    new = peer.generate(**inputs, do_sample=False, max_new_tokens=40)[0, length:]
    expected = tokenizer.decode(new, skip_special_tokens=True)

    asked = {"model": "any", "messages": QUESTION, "temperature": 0, "max_tokens": 40}
    whole = client.chat.completions.create(**asked, logprobs=True, top_logprobs=3)
    (choice,) = whole.choices
    assert (choice.message.content, choice.finish_reason) == (expected, "stop"), choice
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (length, len(new))
    first = choice.logprobs.content[0]
    best = peer(**inputs).logits[0, -1].log_softmax(0).topk(3).values
    assert torch.allclose(torch.tensor([t.logprob for t in first.top_logprobs]), best, atol=1e-3)

    *chunks, last = client.chat.completions.create(
        **asked, stream=True, stream_options={"include_usage": True}
    )
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == expected
    assert (chunks[0].choices[0].delta.role, last.choices, last.usage) == (
        "assistant",
        [],
        whole.usage,
    )
    stopped = client.chat.completions.create(**asked, stop=[" Fra"]).choices[0]
    assert stopped.message.content == expected.split(" Fra")[0] != expected
    return expected


def check_terminal_chat(first_answer):
    lines = f"{QUESTION[0]['content']}\nAnd of Italy?\n/reset\n{QUESTION[0]['content']}\n"
    messages = [
        *QUESTION,
        {"role": "assistant", "content": first_answer},
        {"role": "user", "content": "And of Italy?"},
    ]
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    new = peer.generate(**inputs, do_sample=False, max_new_tokens=40)[
        0, inputs["input_ids"].shape[1] :
    ]
    second = tokenizer.decode(new, skip_special_tokens=True)
    shown = triax("chat", MODEL, "--temperature=0", "--max-tokens=40", "--context=256", text=lines)
    assert shown == f"{first_answer}\n{second}\n{first_answer}\n", shown


def check_seeds(client):
    def ask(seed):
        prompt = "Once upon a time" + ", long ago" * seed
        choice = client.completions.create(
            model="any", prompt=prompt, seed=seed, max_tokens=8 + seed, logprobs=0
        ).choices[0]
        return choice.text, choice.logprobs.token_logprobs

    alone = [ask(seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(8))) == alone
    several = client.completions.create(
        model="any", prompt="Once upon a time", seed=0, max_tokens=8, n=3
    ).choices
    samples = json.loads(
        triax(
            "generate",
            MODEL,
            "--prompt=Once upon a time",
            "--seed=0",
            "--max-tokens=8",
            "--samples=3",
            "--json",
        )
    )["samples"]
    assert [choice.text for choice in several] == [sample["text"] for sample in samples]


def check_harness(url):
    harness = LocalCompletionsAPI(
        base_url=f"{url}/completions", model=MODEL, batch_size=2, max_retries=1
    )
    pairs = [
        ("The capital of France is", " the"),
        ("Water boils at", " a zebra"),
        ("Un café", " crème 😀"),
    ]
    scores = harness.loglikelihood([Instance("loglikelihood", {}, pair, 0) for pair in pairs])
    for (context, continuation), (score, greedy) in zip(pairs, scores, strict=True):
        ids = torch.tensor(tokenizer.encode(context + continuation))
        start = len(tokenizer.encode(context))
        odds = peer(ids[None]).logits[0, start - 1 : -1].log_softmax(1)
        assert abs(score - odds.gather(1, ids[start:, None]).sum()) < 1e-3
        assert greedy == torch.equal(odds.argmax(1), ids[start:])
    options = {"until": [" 7"], "max_gen_toks": 20}
    assert harness.generate_until(
        [Instance("generate_until", {}, ("1, 2, 3, 4,", options), 0)]
    ) == [" 5, 6,"]


def send(url, body, path="/completions", method="POST", **headers):
    place = urlsplit(url)
    connection = http.client.HTTPConnection(place.hostname, place.port, timeout=60)
    body = json.dumps(body) if isinstance(body, dict) else body
    connection.request(
        method, place.path + path, body, {k.replace("_", "-"): v for k, v in headers.items()}
    )
    return connection, connection.getresponse()


def expect_error(status, part, *arguments, **options):
    _, response = send(*arguments, **options)
    error = json.loads(response.read())["error"]
    assert set(error) == {"message", "type", "param", "code"}
    assert response.status == status and part in error["message"], (response.status, error)


def check_refusals(url):
    chat = "/chat/completions"
    tools = [{"type": "function", "function": {"name": "f"}}]
    expect_error(400, '"tools" is not supported', url, {"messages": QUESTION, "tools": tools}, chat)
    expect_error(400, '"presence_penalty"', url, {"prompt": "a", "presence_penalty": 1})
    expect_error(400, '"max_tokens" must', url, {"prompt": "a", "max_tokens": -1})
    expect_error(400, "not a token id", url, {"prompt": [1, 10**9]})
    expect_error(400, "context has 4096", url, {"prompt": "a " * 5000})
    expect_error(400, "role", url, {"messages": [{"role": 5, "content": "a"}]}, chat)
    for body in [b"", b"{", b"[]", b'{"prompt": "\xff"}', b"[" * 10**6]:
        expect_error(400, "the body is refused", url, body)
    large = b" " * (9 << 20)
    expect_error(413, "8 MiB", url, large)
    expect_error(413, "8 MiB", url, iter([large]))
    expect_error(413, "8 MiB", url, gzip.compress(large * 20), Content_Encoding="gzip")
    expect_error(400, "headers", url, b"{}", X="a" * 10**6)
    expect_error(404, "/v1/models", url, b"{}", "/embeddings")
    expect_error(405, "POST", url, None, method="GET")
    expect_error(403, "Host", url, {"prompt": "a"}, Host="example.com")
    expect_error(403, "Origin", url, {"prompt": "a"}, Origin="http://example.com")
    for raw in [
        b"\x00\xff\r\n\r\n",
        b"POST /v1/completions HTTP/1.1\r\nContent-Length: 99\r\n\r\n{",
    ]:
        with socket.create_connection((urlsplit(url).hostname, urlsplit(url).port)) as connection:
            connection.sendall(raw)


def check_key_and_queue():
    key = {"Authorization": "Bearer sesame"}
    with serving(
        MODEL, "--parallel=1", "--queue=0", env=os.environ | {"TRIAX_API_KEY": "sesame"}
    ) as url:
        expect_error(401, "key", url, {"prompt": "a"})
        expect_error(401, "key", url, {"prompt": "a"}, Authorization="Bearer sesam")
        for streams in (True, False):
            connection, response = send(url, ENDLESS | {"stream": streams}, **key)
            expect_error(429, "queue is full", url, {"prompt": "a"}, **key)
            response.close()
            connection.close()
            # The abandoned answer would take minutes.
            for _ in range(100):
                _, response = send(url, {"prompt": "a", "max_tokens": 1}, **key)
                if b"choices" in response.read():
                    break
                time.sleep(0.1)
            assert response.status == 200
            time.sleep(0.2)


def main():
    torch.set_grad_enabled(False)
    with serving(MODEL) as url:
        client = openai.OpenAI(base_url=url, api_key="none", max_retries=0)
        check_refusals(url)
        assert [model.id for model in client.models.list()] == [MODEL]
        answer = check_chat(client)
        check_seeds(client)
        check_harness(url)
    check_terminal_chat(answer)
    check_key_and_queue()


main()
