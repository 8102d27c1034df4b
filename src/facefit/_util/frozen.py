"""A dictionary that cannot be changed."""

from typing import Any, NoReturn


class FrozenDict(dict[str, Any]):
    """Unlike a mapping proxy it can be pickled, and written as JSON. What it holds is frozen too."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__((key, _frozen(value)) for key, value in dict(*arguments).items())

    def __reduce__(self) -> Any:
        return FrozenDict, (dict(self),)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("this dictionary is read-only; change a copy, made with dict()")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return FrozenDict(value)
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
