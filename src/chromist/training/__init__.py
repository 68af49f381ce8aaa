"""Training, in PyTorch. Colorizing never imports this."""
