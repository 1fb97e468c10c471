"""What the scripts here share. Each runs in a scratch folder, with triax as its first argument."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "model/hf"))

TRIAX = sys.argv[1]
TEXT = Path("/usr/share/games/fortunes/wisdom").read_text()[:30000]
CHATML = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}:{% if m.role == 'assistant' %}"
    "{% generation %} {{ m.content }}{{ eos_token }}{% endgeneration %}"
    "{% else %} {{ m.content }}\n{% endif %}{% endfor %}{{ 'assistant:' if add_generation_prompt }}"
)


def triax(*words, text=None):
    result = subprocess.run([TRIAX, *map(str, words)], input=text, capture_output=True, text=True)
    assert result.returncode == 0, (words, result.stderr)
    return result.stdout


def write_lines(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


@contextlib.contextmanager
def serving(*words, env=None):
    """Gives the URL of a triax serve on a free port of the loopback address."""
    command = [TRIAX, "serve", *words, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as server:
        try:
            yield server.stdout.readline().split()[-1]
            assert server.poll() is None
        finally:
            server.terminate()
    assert server.returncode == 0
