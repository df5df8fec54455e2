"""The one place that turns a torch module into a fast callable.

CUDA runs it in half precision. A CPU runs it through OpenVINO, converted once and cached.
Torch is imported only when it is needed, because that alone takes seconds.
"""

import ctypes
import os
import sys
from functools import cache

from reid.errors import ModelError
from reid.runtime.contract import Calibration, Device, Network, Options, Runner

__all__ = ["Calibration", "Device", "Network", "Options", "Runner", "choose_device", "load"]

# OpenVINO and NNCF report usage unless this is set before they are imported.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"


def load(network: Network, options: Options) -> Runner:
    device = choose_device(options.device)
    if device == "cpu":
        from reid.runtime.on_openvino import OpenVinoRunner

        return OpenVinoRunner(network, options)
    from reid.runtime.on_torch import TorchRunner

    return TorchRunner(network, "cuda" if device == "cuda" else "cpu")


def choose_device(wanted: Device) -> Device:
    if wanted == "auto":
        return "cuda" if _has_cuda() else "cpu"
    if wanted == "cuda" and not _has_cuda():
        raise ModelError('The device is set to "cuda", but PyTorch finds no CUDA GPU.')
    return wanted


@cache
def _has_cuda() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()
