"""The sizes that every network keeps to. Importing this does not import torch."""

OUTPUT_STRIDE = 2
"""Image pixels along one side of a cell of logits."""

INPUT_MULTIPLE = 32
"""An input's height and width are multiples of this."""
