"""How objects that stand for something in the loader are copied."""

from typing import NoReturn, TypeVar

_T = TypeVar("_T")


class Handle:
    """A copy is the same object, and none can go to another process."""

    def __copy__(self: _T) -> _T:
        return self

    def __deepcopy__(self: _T, _: object) -> _T:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a kernel set cannot be pickled. Open it again in the other process.")
