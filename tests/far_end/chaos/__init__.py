"""The fault harness: messages go through nodes that are killed, to a far end that misbehaves. See `run.py`."""
