"""Import of third-party ONNX re-identification graphs as model directories, without torch."""

from reid_export.foreign.importer import import_graph
from reid_export.foreign.preprocessing import Preprocessing

__all__ = ["Preprocessing", "import_graph"]
