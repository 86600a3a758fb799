"""Market surveillance that alerts when a group of related accounts forms or changes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ringwatch.errors import UserError

if TYPE_CHECKING:
    from ringwatch.frames.functions import compare, replay, scan

__version__ = "0.2.0"
__all__ = ["UserError", "compare", "replay", "scan"]


def __getattr__(name: str) -> Any:
    """The functions bring in Polars and the engine, so they are imported on first use."""
    if name not in __all__:
        raise AttributeError(f"module 'ringwatch' has no attribute {name!r}")
    return getattr(import_module("ringwatch.frames.functions"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
