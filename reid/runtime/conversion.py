"""From a torch module to an OpenVINO model, in int8 where that keeps its answers."""

import contextlib
import io
import logging
import warnings

import openvino as ov
import torch

from reid.crops import Floats
from reid.int8 import apply_ranges
from reid.runtime.contract import Calibration, Network
from reid.runtime.on_torch import FromPixels


def convert(network: Network) -> ov.Model:
    module = network.build()
    apply_ranges(module, network.activation_ranges)
    example = torch.zeros(1, *network.example_size, 3, dtype=torch.uint8)
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        model = ov.convert_model(
            FromPixels(module).eval(), example_input=example, input=[([-1, -1, -1, 3], ov.Type.u8)]
        )
        return _quantised(model, network.calibration) if network.calibration else model


def _quantised(model: ov.Model, calibration: Calibration) -> ov.Model:
    import nncf

    from reid.runtime.on_openvino import compile_fixed

    nncf.set_log_level(logging.ERROR)
    samples, checks = calibration.images()
    # NNCF draws progress bars on standard output, where `--json` results go.
    with contextlib.redirect_stdout(io.StringIO()):
        int8 = nncf.quantize(
            model,
            nncf.Dataset([image[None] for image in samples]),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(samples),
            ignored_scope=nncf.IgnoredScope(patterns=calibration.float_layers, validate=False),
        )

    def outputs(candidate: ov.Model) -> list[Floats]:
        compiled = compile_fixed(ov.Core(), candidate, checks[0][None].shape, streams=1)
        return [compiled(image[None])[0][0] for image in checks]

    return int8 if calibration.agrees(outputs(model), outputs(int8)) else model
