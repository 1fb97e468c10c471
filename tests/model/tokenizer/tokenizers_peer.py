"""peer.py TOKENIZER TEXT COPY: prints Hugging Face's ids for a text, and saves the tokenizer."""

import sys
from pathlib import Path

from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file(sys.argv[1])
tokenizer.save(sys.argv[3])
text = Path(sys.argv[2]).read_bytes().decode()
encoding = tokenizer.compile().encode(text, add_special_tokens=False, encode_special_tokens=True)
print(*encoding.ids)
