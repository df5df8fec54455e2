"""Addresses that the server, its pages and the command line must agree on."""

import ipaddress

CROP_PATH = "/sightings/{sighting_id}/crop.jpg"
CLIP_PATH = "/sightings/{sighting_id}/clip.mp4"
FOOTAGE_PATH = "/recordings/{recording_id}/{seconds}.mp4"
EXPORT_PATH = "/exports/{export_id}.zip"
WATCH_PATH = "/watches/{watch_id}/picture.jpg"
LIVE_PATH = "/live.json"
ALERTS_PATH = "/alerts.json"
HANDLING_PATH = "/alerts/{first}/{last}/{state}"
UPLOAD_PATH = "/uploads/{batch}"
LOG_IN_PATH, LOG_OUT_PATH = "/login", "/logout"
HEALTH_PATH = "/healthz"
IDENTITY_HEADER = "x-crosscam-identity"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
