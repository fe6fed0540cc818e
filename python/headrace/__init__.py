"""Stream training data from where it lies: no conversion, no disk, well mixed, exactly resumable."""

# First, as in a conda environment pyarrow would load an older C++ library than PyTorch needs.
import numpy  # noqa: F401

from ._annotations import Boxes, Keypoints, Mask
from ._augment import MixUp
from ._blob import Blob, BlobFile
from ._cache import Cache
from ._dataset import Dataset
from ._engine import Error
from ._image import Image
from ._loader import Loader, Shuffle
from ._media import Audio, Video, Volume
from ._mix import mix
from ._open import open
from ._pack import Writer, pack
from ._stages.batches import Budget

__all__ = [
    "Audio",
    "Blob",
    "BlobFile",
    "Boxes",
    "Budget",
    "Cache",
    "Dataset",
    "Error",
    "Image",
    "Keypoints",
    "Loader",
    "Mask",
    "MixUp",
    "Shuffle",
    "Video",
    "Volume",
    "Writer",
    "mix",
    "open",
    "pack",
]
__version__ = "0.1.0"
