"""The model shapes on which training is timed."""

# layers, hidden, heads, vocabulary, sequence length, sequences per step
SHAPES = {
    "small": (6, 384, 6, 8192, 256, 16),
    "gpt2": (12, 768, 12, 50304, 1024, 4),
    "long": (4, 512, 8, 8192, 2048, 2),
    "gpt2-50257": (12, 768, 12, 50257, 1024, 32),  # GPT-2's own vocabulary, and a GPU's batch
    "tiny": (2, 32, 2, 1001, 16, 4),  # for emulated GPUs
}
