"""Frozen records of copied values. None holds a TensorRT object or a usable pointer."""
