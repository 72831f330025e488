"""Writes a file so that a failure leaves the old one as it was."""

import gc
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from ragged._errors import RaggedError
from ragged._types import FilePath


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` once all of it is on disk."""
    draft = draft_beside(path, os.urandom(8))
    try:
        with drafting(path, draft) as file:
            yield file
        rename(draft, path)
    finally:
        with suppress(OSError):
            os.remove(draft)


def draft_beside(path: FilePath, token: bytes) -> str:
    return os.path.join(os.path.dirname(os.path.realpath(path)), f".{token.hex()}.tmp")


@contextmanager
def drafting(path: FilePath, draft: str) -> Iterator[BinaryIO]:
    """Opens a draft with the permissions of `path`. At the end all of it is on disk."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise RaggedError(f"cannot save to {os.fspath(path)}, which is not a regular file")
    with _errors_naming(path, draft), open(draft, "xb") as file:
        with suppress(FileNotFoundError):
            _copy_permissions(target, draft)
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _errors_naming(path: FilePath, draft: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.filename in (draft, os.path.realpath(path)):
            error.filename = os.fspath(path)
        raise


def rename(draft: str, path: FilePath, may_retry: bool = True) -> None:
    try:
        with _errors_naming(path, draft):
            os.replace(draft, os.path.realpath(path))
    except PermissionError as error:
        if sys.platform != "win32":
            raise
        if may_retry:
            gc.collect()  # an earlier error's traceback may be all that keeps the file mapped
            return rename(draft, path, may_retry=False)
        reason = (
            "Windows cannot replace a file that is open, as an .arrow file is while tensors loaded "
            "from it are alive. Save under another name, or copy those tensors and drop them"
        )
        raise PermissionError(error.errno, reason, os.fspath(path)) from None


def _copy_permissions(target: str, draft: str) -> None:
    # Renaming needs only the folder to be writable, so ask whether the file itself is.
    os.close(os.open(target, os.O_WRONLY))
    shutil.copystat(target, draft)  # unlike copymode, this brings an access control list along
    os.utime(draft)
    if hasattr(os, "chown"):
        old = os.stat(target)
        # Only root may give a file away, but any member of a group may hand it to that group.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, owner, group)
