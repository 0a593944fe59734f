"""The back end of torch.compile: PyTorch's graph of ATen operators is cut into segments, each of which is an engine."""
