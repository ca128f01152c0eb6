"""Creation of model directories, from a checkpoint or from a third-party ONNX graph."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reid_export.exporter import export

__all__ = ["export"]


def __getattr__(name: str) -> object:
    """Import `export` lazily, because it needs torch and `foreign` must work without it."""
    if name not in __all__:
        raise AttributeError(name)
    from reid_export.exporter import export

    return export
