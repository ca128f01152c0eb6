"""Detection of a dataset from its directory layout."""

from pathlib import Path

from reid_sdk.datasets.base import Dataset
from reid_sdk.datasets.custom import CUSTOM_LAYOUT, CustomDataset
from reid_sdk.datasets.llcm import Llcm
from reid_sdk.datasets.market import Market, MarketSketch
from reid_sdk.datasets.pku import PkuSketch
from reid_sdk.datasets.regdb import RegDb
from reid_sdk.datasets.sysu import Sysu
from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.modality import MODALITIES

PUBLISHED_DATASETS: tuple[type[Dataset], ...] = (Sysu, RegDb, Llcm, Market, MarketSketch, PkuSketch)


def open_dataset(root: Path) -> Dataset:
    """Open the dataset whose layout has the most patterns that match under `root`.

    An incomplete copy is therefore still detected, and `check_layout` names its missing parts.

    Raises:
        ReidError: `root` is not a directory, or matches no layout.
    """
    if not root.is_dir():
        raise ReidError(f"{root}: must be the top directory of a dataset, but is not a directory.")
    match_counts: dict[type[Dataset], int] = {
        CustomDataset: sum(any(root.glob(f"{name}/*", case_sensitive=False)) for name in MODALITIES)
    }
    for dataset_type in PUBLISHED_DATASETS:
        patterns = {*dataset_type.training_layout, *dataset_type.test_layout}
        match_counts[dataset_type] = sum(any(root.glob(pattern)) for pattern in patterns)
    best_type = max(match_counts, key=match_counts.__getitem__)
    if not match_counts[best_type]:
        names = ", ".join(dataset_type.name for dataset_type in PUBLISHED_DATASETS)
        raise ReidError(
            f"{root}: unknown layout. It must be the top directory of {names}; "
            f"or contain {CUSTOM_LAYOUT}."
        )
    return best_type(root)
