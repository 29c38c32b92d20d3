"""The lifetime of a cubinet_set, which threads, copies of a KernelSet and its kernels share."""

from collections.abc import Callable
from contextlib import suppress
from ctypes import c_void_p
from typing import NoReturn

from cubinet._native import library

_CLOSED = "this kernel set is closed. Open it again."


class SetHandle:
    """`with handle as pointer` keeps the set alive, or raises if it has been closed.

    The last user to leave a closed set frees it. Nobody waits, so a signal handler or a log handler
    may close the set that it interrupted. Lists stand in for locks: append and pop are atomic.
    """

    def __init__(self, pointer: c_void_p) -> None:
        self._pointer = pointer
        self._unfreed = [pointer]
        self._users: list[None] = []
        self._closed = False

    def __enter__(self) -> c_void_p:
        # In this order, either close() sees the user or the user sees that it was called.
        self._users.append(None)
        if self._closed:
            self.__exit__()
            raise ValueError(_CLOSED)
        return self._pointer

    def __exit__(self, *_: object) -> None:
        self._users.pop()
        if self._closed:
            self.close()

    def call(self, function: Callable[..., int], arguments: tuple[object, ...]) -> int:
        """The same as calling it inside `with`, in a third of the time."""
        self._users.append(None)
        try:
            if self._closed:
                raise ValueError(_CLOSED)
            return function(*arguments)
        finally:
            self._users.pop()
            if self._closed:
                self.close()

    def close(self) -> None:
        self._closed = True
        if not self._users:
            with suppress(IndexError):
                library().cubinet_close(self._unfreed.pop())

    def __deepcopy__(self, _: object) -> "SetHandle":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a kernel set cannot be pickled. Open it again in the other process.")
