"""Refuses an #include that crosses the groups of src/. docs/architecture.md draws them."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

DEVICE_AND_COMM = ("runtime/device/", "runtime/comm/")

# What each group may include, besides itself and base.
MAY_INCLUDE: dict[str, tuple[str, ...]] = {
    "base": (),
    "runtime": (),
    "model": DEVICE_AND_COMM,
    "corpus": DEVICE_AND_COMM,
    "train": ("model/", "corpus/tokens/", *DEVICE_AND_COMM),
    "eval": ("model/", "corpus/", *DEVICE_AND_COMM),
    # Only runtime/launch picks a back end or a transport.
    "app": (
        *("model/", "corpus/", "train/", "eval/"),
        *("runtime/launch/", "runtime/doctor/", *DEVICE_AND_COMM),
    ),
}

INCLUDE = re.compile(r'\s*#\s*include\s*(?:"(?P<own>[^"]+)"|<(?P<outside>[^>]+)>)')


def faults_of(source: Path, file: Path) -> Iterator[str]:
    group = file.relative_to(source).parts[0]
    if group not in MAY_INCLUDE:
        yield f"{file}: is outside the groups {', '.join(MAY_INCLUDE)}"
        return
    allowed = ("base/", f"{group}/", *MAY_INCLUDE[group])
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
        found = INCLUDE.match(line)
        if found is None:
            continue
        header = found["own"] or found["outside"]
        is_ours = found["own"] or header.split("/")[0] in MAY_INCLUDE
        if is_ours and (".." in header or not header.startswith(allowed)):
            yield f"{file}:{number}: {group} may not include {header}"


def main() -> int:
    source = Path(sys.argv[1])
    files = sorted(p for p in source.rglob("*") if p.suffix in {".h", ".cpp", ".cu", ".cuh"})
    faults = [fault for file in files for fault in faults_of(source, file)]
    print(*faults, sep="\n", end="\n" if faults else "", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
