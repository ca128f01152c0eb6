"""Runs that release 0.1.0 started. It wrote the files in v0_1_0/, at steps 2 and 4 of 4."""

import shutil
from pathlib import Path

import torch

from reid_train.checkpoint import Checkpoint
from reid_train.data.subjects import Data, load_labeled_dataset
from reid_train.recipes import load_recipe
from reid_train.training import train

FIXTURES = Path(__file__).with_name("v0_1_0")


def test_resume_file_continues_to_same_weights(tmp_path):
    start = Checkpoint.load(Path(shutil.copy(FIXTURES / "resume.safetensors", tmp_path)))
    steps = []
    path = train(
        start.header.recipe,
        tmp_path,
        device="cpu",
        cores=1,
        report=lambda metrics: steps.append(metrics.step),
    )
    actual, expected = Checkpoint.load(path), Checkpoint.load(FIXTURES)
    assert steps == [3, 4]
    assert actual.header == expected.header
    assert actual.tensors.keys() == expected.tensors.keys()

    # Not exact, because the backbone runs in bfloat16 only on some CPUs.
    names = [name for name in expected.tensors if name.endswith("weight")]
    actual_update, expected_update = (
        torch.cat([(end.tensors[name] - start.tensors[name]).flatten() for name in names])
        for end in (actual, expected)
    )
    assert torch.cosine_similarity(actual_update, expected_update, dim=0) > 0.9

    saved = Checkpoint.load(tmp_path / "resume.safetensors")
    assert saved.tensors.keys() == start.tensors.keys()
    assert saved.tensors["optimiser.classifier.weight:step"] == 4


def test_dataset_keeps_fingerprint_name_and_order(tmp_path):
    root = tmp_path / "own"
    for person in "abcd":
        (root / "visible" / person).mkdir(parents=True)
        (root / "visible" / person / "0.jpg").touch()
    (root / "descriptions.json").write_text('{"a": ["red coat"]}')
    dataset = load_labeled_dataset(Data(root), load_recipe("gsc"))
    assert dataset.fingerprint == "7156b419f8f5ac50c89ccc416b6e740ef3c5156445b9179b8fcdfbc9562bea7b"
    assert dataset.name == "the folder own"
    people = [dataset.get_person(index).records[0].source.parent.name for index in range(4)]
    assert people == ["d", "c", "b", "a"]
