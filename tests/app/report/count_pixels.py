"""Print how many pixels of a picture are close to a colour such as #3b82c4."""

import sys

import numpy as np
from PIL import Image

pixels = np.asarray(Image.open(sys.argv[1]).convert("RGB"), dtype=int)
print((abs(pixels - list(bytes.fromhex(sys.argv[2][1:]))).max(axis=2) < 24).sum())
