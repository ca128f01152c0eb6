"""Selection of the output that is an embedding, and checks that it can rank people."""

import re

import numpy as np
import onnx

from reid_export.foreign.source_graph import SourceGraph, run_model, split_batches
from reid_sdk.errors import ReidError

EMBEDDING_NAME = re.compile("embed|feat|reid|descriptor|pool", re.IGNORECASE)
CLASSIFIER_NAME = re.compile("logit|prob|score|pred|classif|softmax", re.IGNORECASE)
MIN_DIM, MAX_DIM = 2, 16_000  # pgvector stores no longer vector
MIN_REPEAT_SIMILARITY = 0.999  # between two embeddings of one image
MAX_DISTINCT_SIMILARITY = 0.999  # between the two most different probe images
PROBE_COLORS = (  # of the upper and the lower body
    ((200, 30, 30), (240, 200, 40)),
    ((30, 60, 200), (20, 30, 80)),
    ((235, 235, 230), (200, 200, 210)),
    ((25, 25, 30), (15, 15, 15)),
    ((40, 170, 70), (90, 60, 40)),
    ((245, 245, 245), (20, 20, 25)),
)


def select_output(source: SourceGraph, output_name: str | None) -> str:
    """Return `output_name`, or the only output whose shape, values and name fit an embedding.

    Raises:
        ReidError: The graph has no such output, or several.
    """
    names: list[str] = [output.name for output in source.model.graph.output]
    candidates = [name for name in names if output_name in (None, name)]
    if len(candidates) > 1:
        tensors = source.compute_tensors(names, np.ones((2, source.height, source.width, 3)))
        candidates = [
            name
            for name, tensor in zip(names, tensors, strict=True)
            if tensor.dtype.kind == "f"
            and sum(length > 1 for length in tensor.shape[1:]) == 1
            and not (CLASSIFIER_NAME.search(name) or _is_probability_distribution(tensor))
        ]
    if len(candidates) > 1:
        candidates = list(filter(EMBEDDING_NAME.search, candidates))
    if len(candidates) != 1:
        raise ReidError(
            f"`output_name` must name the embedding among the outputs of {source.file}, {names}, "
            f"got {output_name!r}."
        )
    return candidates[0]


def check_embeddings(source: SourceGraph, wrapper: onnx.ModelProto) -> int:
    """Run the wrapped graph on probe images, and return the embedding dimension.

    Raises:
        ReidError: The embeddings are not finite, have an unusable size, are class probabilities,
            depend on the rest of the batch, or are the same for every image.
    """
    images = _create_probe_images(source.height, source.width)
    batches = split_batches(images, source.batch_size or len(images))
    batches.append(images[:1].repeat(source.batch_size or 1, axis=0))
    feeds = [{"images": batch, "modalities": np.zeros(len(batch), np.int64)} for batch in batches]
    wrapper_copy = onnx.ModelProto()
    wrapper_copy.CopyFrom(wrapper)
    wrapper_copy.graph.output.add(name="rows")  # the embeddings before L2 normalization
    outputs, raw_outputs = run_model(source, wrapper_copy, ["vectors", "rows"], feeds)
    dim = int(outputs[0].shape[1])
    if [output.shape for output in outputs] != [(len(batch), dim) for batch in batches]:
        raise ReidError(
            f"{source.file}: must return one embedding per image, got shape {outputs[0].shape} "
            f"for {len(batches[0])} images."
        )
    embeddings = np.concatenate(outputs[:-1])[: len(images)]
    if not MIN_DIM <= dim <= MAX_DIM:
        cause = f"has {dim:,} values per image, but an embedding has {MIN_DIM} to {MAX_DIM:,}"
        remedy = "Export the pooled features"
    elif not np.isfinite(embeddings).all():
        cause = "is zero, infinite or NaN"
        remedy = "Check `mean` and `std`, and export in float32 if float16 overflows"
    elif _is_probability_distribution(np.concatenate(raw_outputs)):
        cause, remedy = "is class probabilities", "Export the features before the classifier"
    elif not embeddings[0] @ outputs[-1][0] > MIN_REPEAT_SIMILARITY:
        cause = "for one image changes between runs, or with the rest of its batch"
        remedy = "Export the network in evaluation mode"
    elif (similarity := (embeddings @ embeddings.T).min()) > MAX_DISTINCT_SIMILARITY:
        cause = f"is the same for very different images (cosine similarity {similarity:.5f})"
        remedy = "Check `mean` and `std`, and that trained weights were exported"
    else:
        return dim
    raise ReidError(f"{source.file}: its output {cause}. {remedy}.")


def _is_probability_distribution(tensor: np.ndarray) -> bool:
    rows = tensor.reshape(len(tensor), -1).astype(np.float64)
    # The second test is for log-probabilities.
    return any(
        values.min() >= 0 and np.allclose(values.sum(1), 1, atol=0.005)
        for values in (rows, np.exp(rows.clip(max=1)))
    )


def _create_probe_images(height: int, width: int) -> np.ndarray:
    """Return uint8 images, (n, height, width, 3), with two colours and increasing noise."""
    colors = np.array(PROBE_COLORS)[:, np.arange(height) * 2 // height, None]
    noise = np.random.default_rng(0).normal(size=(len(colors), height, width, 1))
    noise *= np.linspace(2, 20, len(colors))[:, None, None, None]
    images: np.ndarray = (colors + noise).clip(0, 255).astype(np.uint8)
    return images
