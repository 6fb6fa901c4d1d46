"""A trial ONNX export before training, so that a run does not fail at its end."""

import contextlib
import io
import logging

import numpy as np
import onnxruntime
from torch import Tensor

from common.config import flatten_dict
from common.errors import UserError
from common.models.custom import summarize_error
from common.models.onnx_graph import to_onnx
from common.training.module import Module


def check_export(module: Module, inputs: Tensor) -> None:
    """Raise `UserError` unless a graph traced with two samples reproduces the outputs for `inputs`."""
    network_name = flatten_dict(module.config.to_dict())["network.name"]
    error_prefix = f"{network_name} cannot be exported to ONNX, which the model file needs"
    logging.disable(logging.CRITICAL)  # A failing exporter logs the entire graph.
    try:
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
            program = to_onnx(module.network.eval(), inputs[[0, 0]], ["outputs"], [{0: "samples"}])
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(
            program.model_proto.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        (actual,) = session.run(None, {"inputs": inputs.numpy()})
    except Exception as error:  # The user's module, the exporter or the runtime can raise any exception.
        raise UserError(f"{error_prefix}: {summarize_error(error.__cause__ or error)}") from None
    finally:
        logging.disable(logging.NOTSET)
    expected = module.run_inference(inputs).numpy()
    if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=0.01, atol=0.01):
        raise UserError(f"{error_prefix}: the exported network computes different outputs")
