"""Writes the kinds of image that Go cannot, as seeds for FuzzDecode. Needs Pillow 10.2 or later, and NumPy."""

import numpy as np
from PIL import Image

noise = np.random.default_rng(0).integers(0, 256, (9, 13, 3), np.uint8)
picture = Image.fromarray(noise).resize((53, 35))
for name, (mode, options) in {
    "444": ("RGB", {"subsampling": 0, "quality": 100}),
    "422": ("RGB", {"subsampling": 1}),
    "gray": ("L", {}),
    "restarts": ("RGB", {"restart_marker_blocks": 2}),
    "progressive": ("RGB", {"progressive": True}),
    "cmyk": ("CMYK", {"quality": 30}),
}.items():
    picture.convert(mode).save(f"{name}.jpg", optimize=True, **options)

exif = Image.Exif()
exif[274] = 6
picture.save("turned.webp", exif=exif, quality=50)
