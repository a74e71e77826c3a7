"""Record where a PyTorch training script spends its time."""

__version__ = "0.1.0"
