"""RegDB (Nguyen et al., 2017)."""

from reid_sdk.datasets.base import BOTH_DIRECTIONS, Crop, Dataset, Settings, split_query_gallery
from reid_sdk.datasets.parsers import read_image_list
from reid_sdk.preprocessing.modality import Modality

SENSOR_MODALITIES: dict[str, Modality] = {"visible": "visible", "thermal": "infrared"}


class RegDb(Dataset):
    """Paired visible and thermal crops, with an official split for each trial."""

    name = "RegDB"
    training_layout = (
        "Visible/*/",
        "Thermal/*/",
        "idx/train_visible_*.txt",
        "idx/train_thermal_*.txt",
    )
    test_layout = ("Visible/*/", "Thermal/*/", "idx/test_visible_*.txt", "idx/test_thermal_*.txt")
    setting_choices = {"direction": BOTH_DIRECTIONS}
    trial_count = 10
    splits_by_trial = True

    def list_training_crops(self, trial: int) -> list[Crop]:
        return self._read_split("train", trial)

    def build_test_split(self, trial: int, settings: Settings) -> tuple[list[Crop], list[Crop]]:
        return split_query_gallery(self._read_split("test", trial), settings)

    def _read_split(self, split: str, trial: int) -> list[Crop]:
        """The directory name is the identity, because each index file renumbers its labels."""
        index_files = {sensor: f"idx/{split}_{sensor}_{trial}.txt" for sensor in SENSOR_MODALITIES}
        self.check_layout(index_files.values())
        return [
            Crop(path, path.parent.name, SENSOR_MODALITIES[sensor], sensor)
            for sensor, index_file in index_files.items()
            for path in read_image_list(self.root / index_file, self.root)
        ]
