"""ONNX models as data: what they declare, inputs that suit them, and onnxruntime's answers."""
