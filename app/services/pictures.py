"""Pictures as files and pages hold them."""

import base64
from io import BytesIO

import cv2

from reid.crops import Pixels, resize
from reid.errors import UnreadablePhoto
from reid.photos import read_photo
from storage.media import MediaStore

JPEG_QUALITY = 95


def stored_picture(media: MediaStore, key: str) -> Pixels:
    try:
        return read_photo(BytesIO(media.read(key)), key)
    except OSError as error:
        raise UnreadablePhoto(f"{media.describe(key)} is missing or cannot be read.") from error


def as_jpeg(pixels: Pixels, quality: int = JPEG_QUALITY) -> bytes:
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def data_url(pixels: Pixels) -> str:
    return jpeg_url(as_jpeg(pixels))


def jpeg_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def sized(pixels: Pixels, longest_side: int) -> Pixels:
    scale = longest_side / max(pixels.shape[:2])
    return resize(pixels, *(max(1, round(side * scale)) for side in pixels.shape[:2]))
