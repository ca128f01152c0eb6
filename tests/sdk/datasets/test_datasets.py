import json
import shutil

import numpy as np
import pytest
from scipy.io import savemat

from reid_sdk import ReidError
from reid_sdk.datasets import Settings, open_dataset
from reid_sdk.datasets.descriptions import find_descriptions, read_descriptions


def build_split(root, number=1, **settings):
    dataset = open_dataset(root)
    return dataset.build_test_split(number, dataset.resolve_settings(Settings(**settings)))


@pytest.mark.parametrize(
    ("layout", "name", "counts"),
    [
        ("sysu", "SYSU-MM01", (72, 24, 24)),
        ("regdb", "RegDB", (24, 12, 12)),
        ("llcm", "LLCM", (12, 18, 12)),
        ("market", "Market-1501", (6, 6, 13)),
        ("pku", "PKU-Sketch", (27, 3, 6)),
        ("market_sketch", "Market-Sketch-1K", (18, 12, 6)),
    ],
)
def test_layout_is_detected_and_split(make_dataset, layout, name, counts):
    dataset = open_dataset(root := make_dataset(layout))
    training, (queries, gallery) = dataset.list_training_crops(1), build_split(root)
    assert (dataset.name, (len(training), len(queries), len(gallery))) == (name, counts)
    assert not {crop.person for crop in training} & {crop.person for crop in queries + gallery}


@pytest.mark.parametrize(
    ("layout", "removed_path"),
    [
        ("sysu", "cam6"),
        ("sysu", "exp"),
        ("regdb", "Thermal"),
        ("llcm", "test_nir"),
        ("market", "bounding_box_test"),
        ("pku", "styleAnnotation"),
        ("market_sketch", "photo/query"),
    ],
)
def test_incomplete_layout_names_missing_path(make_dataset, layout, removed_path):
    shutil.rmtree((root := make_dataset(layout)) / removed_path)
    dataset = open_dataset(root)
    with pytest.raises(ReidError, match=f"but no {removed_path}"):
        dataset.check_layout(dataset.test_layout)


def test_missing_listed_image_is_named(make_dataset):
    ((root := make_dataset("regdb")) / "Thermal/7/1.bmp").unlink()
    with pytest.raises(ReidError, match=r"Thermal/7/1\.bmp: listed"):
        build_split(root)


def test_unknown_layout_lists_supported_layouts(tmp_path):
    with pytest.raises(ReidError, match=r"SYSU-MM01.*<modality>/<person>"):
        open_dataset(tmp_path)


def test_sysu_applies_mode_shots_and_ignore_mask(make_dataset):
    queries, gallery = build_split(root := make_dataset("sysu"), mode="indoor", shots=10)
    assert (len(gallery), {crop.camera for crop in gallery}) == (24, {"cam1", "cam2"})
    rows, columns = np.nonzero(open_dataset(root).build_ignore_mask(queries, gallery))
    pairs = [
        (queries[row].camera, gallery[column].camera)
        for row, column in zip(rows, columns, strict=True)
    ]
    assert pairs == [("cam3", "cam2")] * (12 * 12)
    assert build_split(root, 1) == build_split(root, 1) != build_split(root, 2)


def test_sysu_gallery_follows_trial_file(make_dataset):
    root, cameras = make_dataset("sysu"), np.empty((6, 1), object)
    for camera in range(6):
        cameras[camera, 0] = np.empty((12, 1), object)
        for person in range(12):
            cameras[camera, 0][person, 0] = np.array([[2, 1], [1, 2]] * 5)
    savemat(root / "exp/rand_perm_cam.mat", {"rand_perm_cam": cameras})
    assert [{crop.path.name for crop in build_split(root, index)[1]} for index in (1, 2)] == [
        {"0002.jpg"},
        {"0001.jpg"},
    ]
    (root / "cam1/0007/0002.jpg").unlink()
    with pytest.raises(ReidError, match="has 1 images"):
        build_split(root)


def test_market_ignores_only_same_person_and_camera(make_dataset):
    queries, gallery = build_split(root := make_dataset("market"))
    ignore_mask = open_dataset(root).build_ignore_mask(queries, gallery)
    assert [gallery[index].path.name for index in np.flatnonzero(ignore_mask[0])] == [
        "0007_c1s1_000002_00.jpg"
    ]


def test_pku_test_split_is_quarter_of_each_style(make_dataset):
    root = make_dataset("pku")
    test_ids = [
        sorted(int(crop.person) for crop in build_split(root, index)[0]) for index in range(1, 11)
    ]
    assert all([person <= 4 for person in people] == [True, False, False] for people in test_ids)
    assert len({tuple(people) for people in test_ids}) > 5


def test_setting_outside_protocol_is_rejected(make_dataset):
    with pytest.raises(ReidError, match=r"`mode` .* RegDB, got indoor"):
        build_split(make_dataset("regdb"), mode="indoor")


def test_descriptions_are_read_by_path_or_person(make_dataset):
    root = make_dataset("sysu")
    crops, caption_file = open_dataset(root).list_training_crops(1), find_descriptions(root)
    caption = json.loads(caption_file.read_bytes())["datasets/sysu/cam1/0002/0001.jpg"]
    assert read_descriptions(caption_file, root, crops, include_augmented=True)["2"] == list(
        caption.values()
    )
    assert read_descriptions(caption_file, root, crops, include_augmented=False)["2"] == [
        caption["description"]
    ]

    (person_file := root / "map.json").write_text(
        '{"0002": ["red coat"], "3": "blue hat"}', "utf-16"
    )
    descriptions = read_descriptions(person_file, root, crops, include_augmented=False)
    assert descriptions == {"2": ["red coat"], "3": ["blue hat"]}
    person_file.write_text('{"999": ["red coat"]}')
    with pytest.raises(ReidError, match="describes no person"):
        read_descriptions(person_file, root, crops, include_augmented=False)


@pytest.fixture
def custom_root(tmp_path):
    for name in "visible/007/a.jpg", "visible/Zo\u00eb/gate/a.jpg", "Infrared/007/a.jpg":
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    return tmp_path


def test_custom_layout_accepts_any_case_and_reports_unused_images(custom_root, caplog):
    shutil.copytree(custom_root / "visible", custom_root / "thermal")
    crops = open_dataset(custom_root).list_training_crops(1)
    assert [(crop.person, crop.modality, crop.camera) for crop in crops] == [
        ("007", "visible", None),
        ("Zo\u00eb", "visible", "gate"),
        ("007", "infrared", None),
    ]
    assert "thermal: 2 images are not used" in caplog.text


def test_description_keys_match_despite_zeros_case_and_unicode_form(custom_root):
    crops = open_dataset(custom_root).list_training_crops(1)
    (file := custom_root / "descriptions.json").write_text('{"7": "a", "zoe\\u0308 ": "b"}')
    descriptions = read_descriptions(file, custom_root, crops, include_augmented=False)
    assert descriptions == {"007": ["a"], "Zo\u00eb": ["b"]}


def test_duplicate_description_key_is_rejected(custom_root):
    crops = open_dataset(custom_root).list_training_crops(1)
    (file := custom_root / "descriptions.json").write_text('{"007": "a", "007": "b"}')
    with pytest.raises(ReidError, match="'007' appears 2 times"):
        read_descriptions(file, custom_root, crops, include_augmented=False)
