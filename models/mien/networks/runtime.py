"""Creating and running ONNX sessions. No other module of the library imports onnxruntime."""

import hashlib
from functools import lru_cache
from importlib.resources import files

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike

from mien.core.arrays import Array
from mien.core.errors import MienError
from mien.networks.specification import NetworkSpecification

# `import mien` sets ORT_DISABLE_TELEMETRY, which has no effect if onnxruntime was imported first.
onnxruntime.disable_telemetry_events()


def read_weights(file_name: str) -> bytes:
    """Return the contents of a shipped ONNX file."""
    return (files("mien.networks") / "weights" / file_name).read_bytes()


def get_network_name(role: str, weights: bytes) -> str:
    """Return the name that results give to `weights`, such as `mien-face-1a2b3c4d`."""
    return f"mien-{role}-{hashlib.sha256(weights).hexdigest()[:8]}"


def create_session(weights: bytes) -> onnxruntime.InferenceSession:
    """Create a CPU session from the contents of an ONNX file. Call it after any fork.

    The session is single-threaded, because further cores go to other jobs and to decoding.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])


get_cached_session = lru_cache(maxsize=4)(create_session)


def check_crops(crops: ArrayLike, shape: tuple[int, ...], dtype: str) -> Array:
    """Return `crops` as an (n, *shape) array of `dtype`, or raise `MienError` (`invalid_crops`)."""
    inputs = np.asarray(crops)
    if inputs.dtype != dtype or inputs.shape[1:] != shape:
        raise MienError(
            "invalid_crops",
            f"crops must be {dtype} (n, {', '.join(map(str, shape))}), "
            f"not {inputs.dtype} {inputs.shape}.",
        )
    return inputs


def run_inference(
    specification: NetworkSpecification, weights: bytes, crops: ArrayLike
) -> list[Array]:
    """Run a network on any number of crops, in batches.

    Parameters
    ----------
    specification
        The network's input and outputs.
    weights
        The contents of its ONNX file.
    crops : (n, *specification.input_shape) array
        The input. n may be 0.

    Returns
    -------
    list of (n, ...) arrays
        One array for each of `specification.output_names`.

    Raises
    ------
    MienError
        `invalid_crops`, if the shape or data type differs from the specification.
    """
    shape, dtype = specification.input_shape, specification.input_dtype
    inputs = check_crops(crops, shape, dtype)
    if not len(inputs):
        # The shapes of the outputs are only known from a run.
        outputs = run_inference(specification, weights, np.zeros((1, *shape), dtype))
        return [output[:0] for output in outputs]
    session, batch_size = get_cached_session(weights), specification.batch_size
    batches = [
        session.run(
            specification.output_names,
            {specification.input_name: inputs[start : start + batch_size]},
        )
        for start in range(0, len(inputs), batch_size)
    ]
    if len(batches) == 1:
        return list(batches[0])
    return [np.concatenate(output) for output in zip(*batches, strict=True)]
