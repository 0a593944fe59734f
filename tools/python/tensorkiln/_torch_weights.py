"""Tells whether a PyTorch weight has changed, without reading it at every call.

A tensor's version misses fused optimizers, running statistics and all that goes through `.data`. But each of them asks
the storage for a writable pointer, and that clears its copy-on-write mark. So a storage that is still marked is as it
was. Some readers ask for such a pointer too, so for the others a digest decides.
"""

import hashlib
import threading
import weakref
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

#: None for a storage that cannot be marked.
DIGESTS: weakref.WeakKeyDictionary[Any, bytes | None] = weakref.WeakKeyDictionary()
MARKING = threading.Lock()


def is_weight(example: Any) -> bool:
    is_static = isinstance(example, torch.nn.Parameter) or hasattr(example, "_dynamo_static_input_type")
    # One made in inference mode has no version.
    return is_static and not example.is_inference()


def revision(weight: torch.Tensor) -> tuple[Any, ...] | None:
    """Changes when the weight does. None if its memory is not PyTorch's own, so that anyone may write to it."""
    storage = weight.untyped_storage()
    is_marked = torch._C._is_cow_tensor(weight)
    digest = DIGESTS.get(storage, b"")
    if digest == b"" or (digest and not is_marked):
        with MARKING:
            # Another thread must not find the new mark beside the old digest.
            DIGESTS.pop(storage, None)
            digest = DIGESTS[storage] = mark_and_digest(weight)
    return None if digest is None else (id(weight), weight._version, weight.storage_offset(), digest)


def mark_and_digest(weight: torch.Tensor) -> bytes | None:
    whole = weight.new_empty(0, dtype=torch.uint8).set_(weight.untyped_storage())
    try:
        # The clone goes at once. With no one to share with, a writer takes the memory back where it lies.
        torch._lazy_clone(whole)
    except RuntimeError:
        return None
    return hashlib.sha256(whole.to("cpu", copy=True).numpy()).digest()


def unmark_stepped(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """On CUDA, fused optimizers write through a read-only pointer. This asks for the writable one in their place."""
    for group in optimizer.param_groups:
        for weight in group["params"]:
            if type(weight) in (torch.Tensor, torch.nn.Parameter) and weight.layout is torch.strided:
                weight.data_ptr()


register_optimizer_step_post_hook(unmark_stepped)
