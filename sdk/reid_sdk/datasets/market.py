"""Market-1501 (Zheng et al., 2015), and its derivative Market-Sketch-1K (Lin et al., 2023)."""

from pathlib import Path

from reid_sdk.datasets.base import Crop, Dataset, Settings
from reid_sdk.datasets.parsers import list_image_paths, parse_market_names

DISTRACTOR_PERSON_ID = "0"


class Market(Dataset):
    """Visible crops, with one fixed set of queries."""

    name = "Market-1501"
    training_layout = ("bounding_box_train",)
    test_layout = ("query", "bounding_box_test")
    setting_choices = {"direction": ("visible-visible",)}

    def list_training_crops(self, trial: int) -> list[Crop]:
        return _list_photos(self.root / "bounding_box_train")

    def build_test_split(self, trial: int, settings: Settings) -> tuple[list[Crop], list[Crop]]:
        return _list_photos(self.root / "query"), _list_photos(self.root / "bounding_box_test")


class MarketSketch(Dataset):
    """Sketches by six artists as queries, against Market-1501 photos."""

    name = "Market-Sketch-1K"
    training_layout = ("photo/train", "sketch/[A-F]/train")
    test_layout = ("photo/query", "sketch/[A-F]/query")
    setting_choices = {"direction": ("sketch-visible",)}

    def list_training_crops(self, trial: int) -> list[Crop]:
        return self._list_sketches("train") + _list_photos(self.root / "photo/train")

    def build_test_split(self, trial: int, settings: Settings) -> tuple[list[Crop], list[Crop]]:
        return self._list_sketches("query"), _list_photos(self.root / "photo/query")

    def _list_sketches(self, split: str) -> list[Crop]:
        directories = (self.root / "sketch" / artist / split for artist in "ABCDEF")
        paths = (path for directory in directories for path in list_image_paths(directory))
        return parse_market_names(paths, "sketch")


def _list_photos(directory: Path) -> list[Crop]:
    return parse_market_names(list_image_paths(directory), "visible")
