from collections import defaultdict

import numpy as np
import pytest

from reid_sdk import ReidError
from reid_sdk.datasets import open_dataset
from reid_train.generate.person import GeneratedPerson
from reid_train.generate.s_market import write_s_market
from reid_train.generate.vocabulary import ITEM_WORDS
from reid_train.generate.writing import write_people
from reid_train.utils.rng import SeededRandom

VIEWS = {"visible": 1, "infrared": 1, "sketch": 1}


def read_files(directory):
    return {
        path.relative_to(directory): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


def test_seed_determines_every_file(tmp_path):
    for name, seed in ("first", 1), ("again", 1), ("other", 2):
        write_people(tmp_path / name, 2, VIEWS, seed)
    first, repeated, other = (read_files(tmp_path / name) for name in ("first", "again", "other"))
    assert first == repeated
    assert all(first[name] != other[name] for name in first)
    with pytest.raises(ReidError, match="first"):
        write_people(tmp_path / "first", 2, VIEWS)


def test_red_top_is_rendered_red():
    people = (GeneratedPerson(0, index) for index in range(1000))
    person = next(
        person
        for person in people
        if (
            person.appearance.top.colour,
            person.appearance.top.pattern,
            person.appearance.bags,
            person.appearance.undershirt,
        )
        == ("red", "plain", (), None)
    )
    chests = [
        np.asarray(person.render_image("visible", SeededRandom.from_path(index)))[35:55, 26:38]
        for index in range(9)
    ]
    red, green, blue = np.median(chests, axis=(0, 1, 2))
    assert red > 1.8 * max(green, blue)


def test_descriptions_vary_but_name_the_top():
    person = GeneratedPerson(0, 3)
    texts = {person.sample_description(SeededRandom.from_path(index)) for index in range(30)}
    assert len(texts) > 25
    assert all(
        any(word in text for word in ITEM_WORDS[person.appearance.top.kind].split(", "))
        for text in texts
    )


@pytest.mark.parametrize("share", [0, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 1])
def test_s_market_has_requested_fraction_of_single_modality_people(
    dataset_directory, tmp_path, share
):
    write_s_market(dataset_directory, tmp_path, share)
    crops, modalities_by_person = open_dataset(tmp_path).list_training_crops(1), defaultdict(set)
    for crop in crops:
        modalities_by_person[crop.person].add(crop.modality)
    modality_sets = list(modalities_by_person.values())
    assert modality_sets.count({"visible"}) == modality_sets.count({"sketch"}) == round(12 * share)
    assert len({(crop.person, crop.path.stem) for crop in crops}) == len(crops) == 24 * 4


def test_interrupted_run_leaves_no_files(tmp_path):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_people(tmp_path / "people", 3, {"visible": 1}, progress=raise_interrupt)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("views", [{"visible": 0}, {"thermal": 1}])
def test_invalid_views_are_rejected(tmp_path, views):
    with pytest.raises(ReidError, match="`views`"):
        write_people(tmp_path / "people", 1, views)
