"""The graphs of a model directory: what each computes, and inputs to trace and verify it with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from reid_sdk.inference.manifest import FUSION_GRAPH, IMAGE_GRAPH, TEXT_GRAPH
from reid_sdk.preprocessing.modality import MODALITIES, Modality
from reid_sdk.preprocessing.tokenizer import TextTokenizer
from reid_sdk.preprocessing.transforms import preprocess_image
from reid_train.generate.person import GeneratedPerson
from reid_train.networks.network import Network
from reid_train.utils.rng import SeededRandom

BATCH_SIZES = (3, 1, 32)  # the first is traced: the exporter treats a size of 1 as a constant

type TestCases = dict[str, tuple[Tensor, ...]]  # inputs, by a description for messages


@dataclass(frozen=True)
class GraphSpec:
    file_name: str
    method_name: str  # of Network
    inputs: Mapping[str, tuple[str, ...]]  # each with the names of its dynamic, leading axes
    outputs: tuple[str, ...]
    cases: TestCases


@torch.no_grad()
def build_graph_specs(
    network: Network, modalities: tuple[Modality, ...], batch_sizes: Sequence[int] = BATCH_SIZES
) -> list[GraphSpec]:
    """Return the image graph's spec, then those for text and fusion if `network` takes text."""
    batch, tokens = ("batch",), ("batch", "tokens")
    image_cases = _build_image_cases(network, modalities, batch_sizes)
    image_inputs = {"images": batch, "modalities": batch}
    image_outputs = "vectors", "feature_map", "parts"
    specs = [GraphSpec(IMAGE_GRAPH, "embed_images", image_inputs, image_outputs, image_cases)]
    if not network.text_config:
        return specs

    tokenizer = TextTokenizer(network.text_config.tokenizer, network.recipe.text.max_tokens)
    text_cases, fusion_cases = _build_text_cases(tokenizer, batch_sizes), {}
    for size in batch_sizes:
        _, *features = network.embed_images(*image_cases[f"batch {size}, mixed modalities"])
        for length in ("mixed", "short", "long"):
            case = f"batch {size}, {length} text"
            fusion_cases[case] = (*features, *network.embed_text(*text_cases[case]))
    fusion_inputs = {"feature_map": batch, "parts": batch, "text": batch}
    return [
        *specs,
        GraphSpec(
            TEXT_GRAPH, "embed_text", {"ids": tokens, "mask": tokens}, ("vectors",), text_cases
        ),
        GraphSpec(FUSION_GRAPH, "embed_fused", fusion_inputs, ("vectors",), fusion_cases),
    ]


def _build_image_cases(
    network: Network, modalities: tuple[Modality, ...], batch_sizes: Sequence[int]
) -> TestCases:
    rng, size = SeededRandom.from_path("export"), (network.recipe.width, network.recipe.height)
    cases: TestCases = {}
    for name, subset in [("mixed modalities", modalities), *((m, (m,)) for m in modalities)]:
        row_modalities = list(islice(cycle(subset), max(batch_sizes)))
        images = [
            preprocess_image(GeneratedPerson("export", n).render_image(each, rng), size, each)[0]
            for n, each in enumerate(row_modalities)
        ]
        indices = [MODALITIES.index(each) for each in row_modalities]
        inputs = torch.from_numpy(np.stack(images)), torch.tensor(indices)
        cases |= {f"batch {n}, {name}": tuple(each[:n] for each in inputs) for n in batch_sizes}
    return cases


def _build_text_cases(tokenizer: TextTokenizer, batch_sizes: Sequence[int]) -> TestCases:
    rng = SeededRandom.from_path("export")
    texts = [GeneratedPerson("export", n).sample_description(rng) for n in range(max(batch_sizes))]
    texts_by_length = {
        "mixed": texts,
        "short": [text.split()[-1] for text in texts],
        "long": [f"{text} " * 100 for text in texts],  # truncated to the token limit
    }
    return {
        f"batch {size}, {length} text": tuple(
            map(torch.from_numpy, tokenizer.tokenize(rows[:size]))
        )
        for length, rows in texts_by_length.items()
        for size in batch_sizes
    }
