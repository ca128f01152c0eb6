"""The custom layout: DIR/<modality>/<person>/[<camera>/]*.jpg."""

import logging
from pathlib import Path

from reid_sdk.datasets.base import Crop, Dataset, Settings, split_query_gallery
from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.modality import MODALITIES, Modality
from reid_sdk.utils.filesystem import list_image_files

log = logging.getLogger(__name__)

CUSTOM_LAYOUT = (
    f"<modality>/<person>/[<camera>/]<image>, where <modality> is {' or '.join(MODALITIES)}"
)
QUERY_MODALITY_PRIORITY = ("infrared", "sketch", "visible")


class CustomDataset(Dataset):
    """A dataset with no split: training uses every crop, and so does evaluation."""

    training_layout = test_layout = ()

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.name = f"the folder {root.resolve().name}"  # stored in, and compared with, trained_on
        directories = [path for path in sorted(root.glob("[!.]*")) if path.is_dir()]
        self._crops = [
            crop
            for modality in MODALITIES
            for directory in directories
            if directory.name.lower() == modality
            for crop in scan_person_directories(directory, modality)
        ]
        if not self._crops:
            raise ReidError(f"{root}: has no labelled images. The layout is {CUSTOM_LAYOUT}.")
        for directory in directories:
            if directory.name.lower() not in MODALITIES and (names := list_image_files(directory)):
                log.warning(
                    "%s: %d images are not used. The layout is %s.",
                    *(directory, len(names), CUSTOM_LAYOUT),
                )
        modalities = {crop.modality for crop in self._crops}
        self.setting_choices = {
            "direction": [
                f"{query_modality}-{gallery_modality}"
                for gallery_modality in MODALITIES
                for query_modality in QUERY_MODALITY_PRIORITY
                if {query_modality, gallery_modality} <= modalities
            ]
        }

    def list_training_crops(self, trial: int) -> list[Crop]:
        return self._crops

    def build_test_split(self, trial: int, settings: Settings) -> tuple[list[Crop], list[Crop]]:
        return split_query_gallery(self._crops, settings)


def scan_person_directories(directory: Path, modality: Modality) -> list[Crop]:
    """List the crops in `directory/<person>/[<camera>/]`.

    Raises:
        ReidError: An image is outside every person's directory.
    """
    crops = []
    for name in list_image_files(directory):
        person, *parts = name.split("/")
        if not parts:
            raise ReidError(
                f"{directory / name}: must be in a person's directory. "
                f"The layout is {CUSTOM_LAYOUT}."
            )
        crops.append(Crop(directory / name, person, modality, parts[0] if len(parts) > 1 else None))
    return crops
