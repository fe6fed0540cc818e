"""Lance, whose rows pylance reads when the engine asks for them."""

from .dataset import LanceDataset

__all__ = ["LanceDataset"]
