"""Image files as people save them, read as upright 8-bit RGB."""

from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from reid.crops import Pixels
from reid.errors import UnreadablePhoto

MAX_PIXELS = 120_000_000
NEUTRAL_GREY = (128, 128, 128, 255)

register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `MAX_PIXELS` replaces Pillow's limit, with a clearer message.
_open = Image.open  # Ultralytics replaces this with a version that hides the cause of errors.


def read_photo(file: Path | IO[bytes], name: str | None = None) -> Pixels:
    try:
        with _open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"it is larger than {MAX_PIXELS // 10**6} megapixels")
            return _as_rgb(ImageOps.exif_transpose(image))
    except UnidentifiedImageError as error:
        cause = "it is not an image in a known format"
        raise UnreadablePhoto(f"{name or file} cannot be read: {cause}.") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise UnreadablePhoto(f"{name or file} cannot be read: {cause}.") from error


def _as_rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        cutout = image.convert("RGBA")
        cutout = cutout.crop(cutout.getchannel("A").getbbox())
        image = Image.alpha_composite(Image.new("RGBA", cutout.size, NEUTRAL_GREY), cutout)
    return np.asarray(image.convert("RGB"))
