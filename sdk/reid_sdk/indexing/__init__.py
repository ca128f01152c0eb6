"""Indexing recorded video and directories of crops into a gallery."""

from reid_sdk.indexing.sources import IndexingSummary, index

__all__ = ["IndexingSummary", "index"]
