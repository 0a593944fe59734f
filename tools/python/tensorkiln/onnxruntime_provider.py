"""Kiln as an execution provider of ONNX Runtime 1.23 or newer.

options = onnxruntime.SessionOptions()
tensorkiln.onnxruntime_provider.add_to(options, precision="fp16")
session = onnxruntime.InferenceSession("model.onnx", options)
"""

import functools
import json
import threading
from typing import Any

import onnxruntime

from ._commands import LIBRARIES
from ._native import Error
from ._nvidia import prefer_environment
from ._settings import settings_of

__all__ = ["LIBRARY", "NAME", "add_to", "add_to_every_session"]

NAME = "KilnExecutionProvider"
#: The plugin library, which programs in other languages can register too.
LIBRARY = (LIBRARIES / "kiln-onnxruntime/libonnxruntime_providers_kiln.so").resolve()

REGISTERING = threading.Lock()


def add_to(session_options: onnxruntime.SessionOptions, *, device_tensors: bool | None = None, **keywords: Any) -> None:
    """Kiln runs the nodes that it can in the sessions that are made with these options, and ONNX Runtime the rest.

    The keywords are those of `tensorkiln.build`, and `calibration` is a path. With `device_tensors`, the session's
    tensors lie in the memory of Kiln's device. That is the default where ONNX Runtime itself was built for CUDA.
    """
    if not hasattr(onnxruntime, "register_execution_provider_library"):
        raise Error(f"the provider needs ONNX Runtime 1.23 or newer, but this is {onnxruntime.__version__}")
    settings = settings_of(**keywords)
    if session_options.intra_op_num_threads > 0:
        settings.setdefault("threads", str(session_options.intra_op_num_threads))
    if device_tensors is None:
        device_tensors = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    prefer_environment(settings)
    if device_tensors:
        session_options.add_provider_for_devices(devices_of(f"kiln{json.dumps(settings, sort_keys=True)}"), {})
    else:
        session_options.add_provider_for_devices(devices_of("kiln"), settings)


def add_to_every_session(**keywords: Any) -> None:
    """As `add_to` for all sessions that are made from now on, in place of the providers that they ask for.

    It is for packages that make their sessions themselves. A later call replaces an earlier one.
    """
    start = getattr(onnxruntime.InferenceSession.__init__, "__wrapped__", onnxruntime.InferenceSession.__init__)

    @functools.wraps(start)
    def start_on_kiln(
        session: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **others: Any,
    ) -> None:
        options = sess_options or onnxruntime.SessionOptions()
        if not options.has_providers():
            add_to(options, **keywords)
        start(session, path_or_bytes, options, **others)

    onnxruntime.InferenceSession.__init__ = start_on_kiln


def devices_of(registration: str) -> list[Any]:
    def registered() -> list[Any]:
        devices = onnxruntime.get_ep_devices()
        return [each for each in devices if each.ep_name == NAME and each.ep_metadata["registration"] == registration]

    with REGISTERING:
        if not registered():
            onnxruntime.register_execution_provider_library(registration, str(LIBRARY))
        return registered()
