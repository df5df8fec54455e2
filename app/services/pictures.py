"""Pictures as files and pages hold them."""

import base64

import cv2

from reid.crops import Pixels, resize

JPEG_QUALITY = 95


def as_jpeg(pixels: Pixels) -> bytes:
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def data_url(pixels: Pixels) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(as_jpeg(pixels)).decode()}"


def sized(pixels: Pixels, longest_side: int) -> Pixels:
    scale = longest_side / max(pixels.shape[:2])
    return resize(pixels, *(max(1, round(side * scale)) for side in pixels.shape[:2]))
