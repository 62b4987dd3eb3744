"""What each TensorRT release offers, generated from the releases themselves. Data is read on first use."""
