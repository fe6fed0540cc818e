"""Video, audio and medical volumes: see docs/video-and-audio.md and docs/medical.md.

Libraries do the decoding, and are imported only where it runs. This package chooses the bytes that they need.
"""

from .audio import Audio
from .decoders import can_decode_more, decode, decoders_of
from .video import Video
from .volume import Volume

KINDS = (Audio, Video, Volume)

__all__ = ["KINDS", "Audio", "Video", "Volume", "can_decode_more", "decode", "decoders_of"]
