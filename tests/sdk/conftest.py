"""Small datasets in each published layout, filled with generated people."""

import json
import shutil

import pytest

TRAINING_IDS, TEST_IDS = range(1, 7), range(7, 13)


class DatasetWriter:
    def __init__(self, root, source_directory):
        self.root, self.source_directory = root, source_directory

    def copy_image(self, name, person, modality, view=0):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(
            self.source_directory / modality / f"{person:05}/{view:02}.jpg", self.root / name
        )
        return name

    def write_text(self, name, content):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(content, "utf-8-sig", newline="\r\n")

    def write_sysu(self):
        captions = {}
        descriptions = json.loads((self.source_directory / "descriptions.json").read_text())
        for person in (*TRAINING_IDS, *TEST_IDS):
            for camera in range(1, 7):
                modality = "infrared" if camera in (3, 6) else "visible"
                for view in range(2):
                    name = f"cam{camera}/{person:04}/{view + 1:04}.jpg"
                    self.copy_image(name, person, modality, view)
            description, reworded, *_ = descriptions[f"{person:05}"]
            key = f"datasets/sysu/cam1/{person:04}/0001.jpg"
            captions[key] = {"description": description, "aug_description": reworded}
        self.write_text("Text/Blip_RGB/caption_llm_dict_Blip_RGB.json", json.dumps(captions))
        for split, person_ids in (
            ("train", TRAINING_IDS[:4]),
            ("val", TRAINING_IDS[4:]),
            ("test", TEST_IDS),
        ):
            self.write_text(f"exp/{split}_id.txt", ",".join(map(str, person_ids)) + "\n")

    def write_regdb(self):
        for sensor, modality in ("Visible", "visible"), ("Thermal", "infrared"):
            names = {
                person: [
                    self.copy_image(f"{sensor}/{person}/{index}.bmp", person, modality, index)
                    for index in (0, 1)
                ]
                for person in (*TRAINING_IDS, *TEST_IDS)
            }
            for trial in range(1, 11):
                splits = (TRAINING_IDS, TEST_IDS) if trial % 2 else (TEST_IDS, TRAINING_IDS)
                for split, person_ids in zip(("train", "test"), splits, strict=True):
                    lines = [
                        f"{name} {index}\n"
                        for index, person in enumerate(person_ids)
                        for name in names[person]
                    ]
                    self.write_text(
                        f"idx/{split}_{sensor.lower()}_{trial}.txt", "".join(lines) + "\n"
                    )

    def write_llcm(self):
        for sensor, modality in ("vis", "visible"), ("nir", "infrared"):
            names = [
                self.copy_image(f"{sensor}/{person:04}/{person:04}_c01.jpg", person, modality)
                for person in TRAINING_IDS
            ]
            self.write_text(f"idx/train_{sensor}.txt", "".join(f"{name} 0\n" for name in names))
            for person in TEST_IDS:
                for camera, view in (1, 0), (1, 1), (4, 1):
                    name = f"test_{sensor}/cam{camera}/{person:04}/{view}.jpg"
                    self.copy_image(name, person, modality, view)
        self.write_text("idx/test_id.txt", ",".join(map(str, TEST_IDS)))

    def write_market(self):
        for person in TRAINING_IDS:
            self.copy_image(f"bounding_box_train/{person:04}_c1s1_000001_00.jpg", person, "visible")
        for person in TEST_IDS:
            self.copy_image(f"query/{person:04}_c1s1_000001_00.jpg", person, "visible")
            for camera in 1, 2:
                name = f"bounding_box_test/{person:04}_c{camera}s1_000002_00.jpg"
                self.copy_image(name, person, "visible", camera)
        self.copy_image("bounding_box_test/0000_c1s1_000001_00.jpg", 20, "visible")
        self.copy_image("bounding_box_test/-1_c1s1_000001_00.jpg", 21, "visible")
        self.write_text("query/Thumbs.db", "")

    def write_pku(self):
        for person in (*TRAINING_IDS, *TEST_IDS):
            self.copy_image(f"sketch/{person}.jpg", person, "sketch")
            for view in 0, 1:
                self.copy_image(f"photo/{person}_0{view}_356.jpg", person, "visible", view)
        self.write_text("styleAnnotation/a_4.txt", "1\n2\n3\n4\n")
        self.write_text("styleAnnotation/b_8.txt", "\n".join(map(str, range(5, 13))))

    def write_market_sketch(self):
        for split, person_ids in ("train", TRAINING_IDS), ("query", TEST_IDS):
            for person in person_ids:
                self.copy_image(f"photo/{split}/{person:04}_c1s1_000001_00.jpg", person, "visible")
                for view, artist in enumerate("AB"):
                    self.copy_image(
                        f"sketch/{artist}/{split}/{person:04}_{artist}.jpg", person, "sketch", view
                    )


@pytest.fixture
def make_dataset(tmp_path, dataset_directory):
    def write_dataset(layout):
        getattr(DatasetWriter(tmp_path / layout, dataset_directory), f"write_{layout}")()
        return tmp_path / layout

    return write_dataset
