"""Writes a checkpoint's whole matrices, in order of name, using only what the format's page says.

Usage: reassemble.py CHECKPOINT OUTPUT
"""

import json
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file


def main(folder: Path, output: Path) -> None:
    manifest = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
    shapes = manifest["matrices"]
    matrices = {name: np.full(shapes[name], np.nan, np.float32) for name in shapes}
    for file in manifest["files"]:
        if not file["name"].endswith(".safetensors"):
            continue
        tensors = load_file(folder / file["name"])
        for piece in file["pieces"]:
            name = piece["matrix"]
            top, bottom = piece["rows"]
            left, right = piece["cols"]
            values = tensors[f"{name}[{top}:{bottom},{left}:{right}]"]
            matrices[name][top:bottom, left:right] = values
    output.write_bytes(b"".join(matrices[name].tobytes() for name in sorted(matrices)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
