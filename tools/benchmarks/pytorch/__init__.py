"""Programs that export the networks and time PyTorch. They run in processes of their own, which free the GPU."""
