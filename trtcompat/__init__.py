"""Find out, with evidence, what breaks when you change TensorRT version."""

__version__ = "0.1.0"
