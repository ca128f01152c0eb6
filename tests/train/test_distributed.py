import subprocess
import sys

import msgspec
import torch

from reid_train.checkpoint import Checkpoint
from reid_train.data.batches import BatchDataset
from reid_train.data.subjects import Data, load_labeled_dataset
from reid_train.recipes import disable_text
from reid_train.utils.distributed import DistributedContext

PROGRAM = """
import os, shutil, sys, msgspec, torch
from pathlib import Path
from reid_train import training
from reid_train.data.subjects import Data
from reid_train.recipes import Recipe

recipe_json, data, out = sys.argv[1:]
run_training_loop = training.run_training_loop

def train_and_save_parameters(method, *arguments):
    run_training_loop(method, *arguments)
    torch.save(dict(method.named_parameters()), f"{out}-{os.environ['RANK']}.pt")

def print_step(metrics):
    print(metrics.step, flush=True)
    if (out, metrics.step) == ("uninterrupted", 3):  # the state that a kill here would leave
        shutil.copy(f"{out}/resume.safetensors", "resumed")

training.run_training_loop = train_and_save_parameters
recipe = msgspec.json.decode(recipe_json, type=Recipe)
training.train(recipe, Path(out), data=Data(Path(data)), device="cpu", cores=1, report=print_step)
"""


def test_processes_get_disjoint_identities_with_all_views(make_tiny_recipe, dataset_directory):
    recipe = make_tiny_recipe(changes='schedule.unit = "epochs"')
    dataset = load_labeled_dataset(Data(dataset_directory), recipe)
    shards = [BatchDataset(dataset, recipe, None, DistributedContext(rank, 2)) for rank in (0, 1)]
    _, image_counts = torch.cat([shard[5].labels for shard in shards]).unique(return_counts=True)
    assert image_counts.tolist() == [4] * 16
    assert shards[0].step_count == 4 * 3
    assert BatchDataset(dataset, recipe, None).step_count == 4 * 5


def test_two_processes_keep_equal_weights_and_resume(make_tiny_recipe, dataset_directory, tmp_path):
    """Cross-classification is the harder case: its unused parameters change with each step."""
    (tmp_path / "resumed").mkdir()
    (tmp_path / "program.py").write_text(PROGRAM)
    recipe_json = msgspec.json.encode(disable_text(make_tiny_recipe("sketch"))).decode()

    def run_torchrun(out):
        command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
        command += ["--nproc-per-node", "2", "program.py", recipe_json, dataset_directory, out]
        result = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, timeout=200)
        return [int(step) for step in result.stdout.split()]

    assert run_torchrun("uninterrupted") == [1, 2, 3, 4]
    assert run_torchrun("resumed") == [3, 4]
    first, *others = (torch.load(file) for file in sorted(tmp_path.glob("*.pt")))
    torch.testing.assert_close(others, [first] * 3, rtol=0, atol=0)
    assert Checkpoint.load(tmp_path / "resumed").header.step == 4
    assert len(list(tmp_path.glob("uninterrupted/curves/*"))) == 1
