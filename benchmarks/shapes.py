"""The model shapes on which training is timed."""

# layers, hidden, heads, vocabulary, sequence length, sequences per step
SHAPES = {
    "small": (6, 384, 6, 8192, 256, 16),
    "gpt2": (12, 768, 12, 50304, 1024, 4),
    "long": (4, 512, 8, 8192, 2048, 2),
}
