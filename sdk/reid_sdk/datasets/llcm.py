"""LLCM (Zhang and Wang, 2023)."""

from reid_sdk.datasets.base import (
    BOTH_DIRECTIONS,
    Crop,
    Dataset,
    Settings,
    sample_gallery,
    split_query_gallery,
)
from reid_sdk.datasets.parsers import read_image_list, read_person_ids, scan_camera_directories
from reid_sdk.preprocessing.modality import Modality

SENSOR_MODALITIES: dict[str, Modality] = {"vis": "visible", "nir": "infrared"}
TEST_CAMERAS = {
    f"test_{sensor}/cam{camera_number}": modality
    for sensor, modality in SENSOR_MODALITIES.items()
    for camera_number in range(1, 10)
}


class Llcm(Dataset):
    """Visible and near-infrared crops in low light. Each trial samples a new gallery."""

    name = "LLCM"
    training_layout = ("vis", "nir", "idx/train_vis.txt", "idx/train_nir.txt")
    test_layout = ("test_vis", "test_nir", "idx/test_id.txt")
    setting_choices = {"direction": BOTH_DIRECTIONS, "shots": (1, 10)}
    trial_count = 10
    ranks_identities = True

    def list_training_crops(self, trial: int) -> list[Crop]:
        return [
            Crop(path, path.parent.name.lstrip("0") or "0", modality)
            for sensor, modality in SENSOR_MODALITIES.items()
            for path in read_image_list(self.root / f"idx/train_{sensor}.txt", self.root)
        ]

    def list_test_crops(self, trial: int, settings: Settings) -> list[Crop]:
        person_ids = read_person_ids(self.root / "idx/test_id.txt")
        return scan_camera_directories(self.root, TEST_CAMERAS, person_ids)

    def build_test_split(self, trial: int, settings: Settings) -> tuple[list[Crop], list[Crop]]:
        queries, candidates = split_query_gallery(self.list_test_crops(trial, settings), settings)
        return queries, sample_gallery(candidates, settings.shots or 1, trial)
