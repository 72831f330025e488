"""Counts what a call costs the host: Python calls, torch's operations, uploads and waits."""

import sys
import warnings
from contextlib import contextmanager


def python_calls(function):
    """The names of the functions of ragged's that it calls."""
    names = []

    def note(frame, event, _):
        if event == "call" and frame.f_globals["__name__"].startswith("ragged."):
            names.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(None)
    return names


def torch_operations(function):
    """The names of those that it calls which give a tensor."""
    import torch

    names = []

    class Noting(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, operation, types, arguments=(), options=None):
            result = operation(*arguments, **options or {})
            if torch.is_tensor(result):
                names.append(operation.__name__)
            return result

    with Noting():
        function()
    return names


def torch_uploads(monkeypatch):
    """A list that gains each array that is uploaded from now on."""
    from ragged._backend.torch.streams import TorchStream

    uploads, usual = [], TorchStream.upload
    monkeypatch.setattr(TorchStream, "upload", lambda s, x: uploads.append(x) or usual(s, x))
    return uploads


@contextmanager
def waits_for_the_gpu():
    """A list that then has the file and line of each wait, as torch reports them."""
    import torch

    waits = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield waits
        finally:
            torch.cuda.set_sync_debug_mode("default")
    waits += [(w.filename, w.lineno) for w in caught if "called a synchronizing" in str(w.message)]
