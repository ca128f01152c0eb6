"""Both papers' ablations at `edge` size, on labelled crops of real people.

    python benchmarks/ablations.py LABELLED OUT [--only NAME ...]

LABELLED has visible/, infrared/, sketch/ and descriptions.json. A quarter of its people are held
out for testing. Every run starts from ImageNet weights, uses only its paper's losses, and takes the
same number of steps. A finished run is not repeated, and an interrupted one resumes.
"""

import argparse
import shutil
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np

from reid_export import export
from reid_sdk.datasets import open_dataset
from reid_sdk.datasets.descriptions import DESCRIPTIONS_FILE
from reid_sdk.evaluation import evaluate
from reid_sdk.evaluation.report import Trial
from reid_train.data.subjects import Data
from reid_train.generate.s_market import assign_modalities
from reid_train.recipes import load_recipe
from reid_train.training import train

BOOTSTRAP_SAMPLE_COUNT = 2000


@dataclass(frozen=True)
class AblationRun:
    method: str
    overrides: str  # of the edge recipe, as TOML
    single_modality_fraction: float | None = None


def create_gsc_run(sam: bool, hrm: bool, fwic: bool) -> AblationRun:
    return AblationRun(
        "gsc",
        f"network.sam.enabled = {str(sam).lower()}\n"
        + ("" if hrm else "network.hrm.stages = 0\n")
        + "batches.views = { visible = 2, infrared = 2 }\n"
        "losses = { identity = 1, triplet = 1, centre_separation = 1, prototype_diversity = 1, "
        f"fwic = {fwic:d}, contrastive = 0 }}\n",
    )


def create_sketch_run(
    single_modality_fraction: float, cross_classification: bool, alignment: bool
) -> AblationRun:
    return AblationRun(
        "sketch",
        "network.sam.enabled = false\n"
        "network.hrm.stages = 0\n"
        "batches.people = 16\n"
        "batches.views = { visible = 2, infrared = 0, sketch = 2 }\n"
        f"losses = {{ identity = 1, cross_classification = {cross_classification:d}, "
        f"alignment = {alignment:d}, triplet = {not alignment:d}, contrastive = 0 }}\n",
        single_modality_fraction,
    )


RUN_GROUPS = [  # each is compared with its first
    {
        "gsc-baseline": create_gsc_run(sam=False, hrm=False, fwic=False),
        "gsc-sam": create_gsc_run(sam=True, hrm=False, fwic=False),
        "gsc-sam-hrm": create_gsc_run(sam=True, hrm=True, fwic=False),
        "gsc-full": create_gsc_run(sam=True, hrm=True, fwic=True),
    },
    {
        "half-baseline": create_sketch_run(1 / 2, cross_classification=False, alignment=False),
        "half-c": create_sketch_run(1 / 2, cross_classification=True, alignment=False),
        "half-d": create_sketch_run(1 / 2, cross_classification=False, alignment=True),
        "half-both": create_sketch_run(1 / 2, cross_classification=True, alignment=True),
    },
    {
        "all-baseline": create_sketch_run(1, cross_classification=False, alignment=False),
        "all-both": create_sketch_run(1, cross_classification=True, alignment=True),
    },
]


def create_subset(
    labelled: Path, out: Path, is_test: bool, single_modality_fraction: float | None = None
) -> Path:
    """Create a directory of links to the test identities, or to the training identities."""
    directory = out / ("test" if is_test else f"train-{single_modality_fraction}")
    if (directory / DESCRIPTIONS_FILE).exists():
        return directory
    shutil.rmtree(directory, ignore_errors=True)
    crops = open_dataset(labelled).list_training_crops(1)
    people = sorted({crop.person for crop in crops})
    test_people = set(Random(0).sample(people, len(people) // 4))
    crops = [crop for crop in crops if (crop.person in test_people) == is_test]
    if single_modality_fraction is not None:
        modalities = assign_modalities(
            (crop.person for crop in crops), single_modality_fraction, seed=0
        )
        crops = [crop for crop in crops if crop.modality in modalities[crop.person]]
    for crop in crops:
        link = directory / crop.path.relative_to(labelled)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(crop.path.resolve())
    shutil.copyfile(labelled / DESCRIPTIONS_FILE, directory / DESCRIPTIONS_FILE)
    return directory


def train_run(name: str, run: AblationRun, args: argparse.Namespace) -> Path:
    directory, file = args.out / name, args.out / f"{name}.toml"
    if not (directory / "manifest.json").exists():
        data = Data(
            create_subset(
                args.labelled,
                args.out,
                is_test=False,
                single_modality_fraction=run.single_modality_fraction,
            )
        )
        file.write_text(
            f'extends = "edge"\n{run.overrides}batches.held_out = 0\n'
            f"schedule = {{ length = {args.steps}, reports = 1 }}\n"
        )
        export(
            train(load_recipe(run.method, file), directory, data=data, cores=args.cores), directory
        )
    return directory


def bootstrap_metrics(trial: Trial, query_type: str) -> np.ndarray:
    """Return Rank-1 and mAP: row 0 as measured, then for each bootstrap sample of identities."""
    result = trial.results[query_type]
    _, person_indices = np.unique(
        [trial.queries[row].person for row in result.query_index], return_inverse=True
    )
    person_count = person_indices.max() + 1
    sample_counts = np.random.default_rng(0).multinomial(
        person_count, np.full(person_count, 1 / person_count), BOOTSTRAP_SAMPLE_COUNT
    )
    weights = np.vstack([np.ones(person_count), sample_counts])[:, person_indices]
    values = np.stack([result.first_rank == 1, result.average_precision], axis=1)
    return 100 * weights @ values / weights.sum(1, keepdims=True)


def format_interval(values: np.ndarray, sign: str = "") -> str:
    low, high = np.percentile(values[1:], (2.5, 97.5))
    return f"{values[0]:{sign}.1f} ({low:{sign}.1f} to {high:{sign}.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("labelled", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=[name for runs in RUN_GROUPS for name in runs])
    args = parser.parse_args()

    test_directory = create_subset(args.labelled, args.out, is_test=True)
    print("| run | query | Rank-1 | mAP | mAP, minus the baseline's |\n|---|---|---|---|---|")
    for runs in RUN_GROUPS:
        baseline = None
        for index, (name, run) in enumerate(runs.items()):
            if args.only and name not in args.only:
                continue
            (trial,) = evaluate(str(train_run(name, run, args)), test_directory).trials
            for query_type in trial.results:
                rank1, mean_ap = bootstrap_metrics(trial, query_type).T
                baseline = baseline if index else mean_ap
                gain = (
                    format_interval(mean_ap - baseline, "+")
                    if index and baseline is not None
                    else ""
                )
                cells = name, query_type, format_interval(rank1), format_interval(mean_ap), gain
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
