"""Everything that touches a TensorRT or CUDA module. It runs inside the target interpreter."""
