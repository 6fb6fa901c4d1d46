"""The fast path: an engine without a Trainer, which trains small networks by replaying a recorded step."""
