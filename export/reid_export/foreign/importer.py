"""The entry point of an import."""

import logging
from hashlib import sha256
from pathlib import Path

from onnx import TensorProto

from reid_export.foreign.outputs import check_embeddings, select_output
from reid_export.foreign.preprocessing import Preprocessing, resolve_preprocessing
from reid_export.foreign.source_graph import SourceGraph
from reid_export.foreign.wrapper import wrap_graph
from reid_export.model_directory import check_output_directory, write_model_directory
from reid_sdk.inference.manifest import IMAGE_GRAPH, Manifest
from reid_sdk.preprocessing.transforms import PREPROCESSING_VERSION

log = logging.getLogger(__name__)


def import_graph(
    file: Path,
    out: Path,
    preprocessing: Preprocessing | None = None,
    *,
    output_name: str | None = None,
) -> Manifest:
    """Write a model directory that embeds visible and infrared crops with a third-party graph.

    Args:
        file: An ONNX graph from a batch of images to an embedding of each.
        out: The model directory.
        preprocessing: The graph's input size, normalization and channel order. Values that it
            omits are inferred from the graph.
        output_name: The output that is the embedding, required if several could be.

    Returns:
        The manifest of the new directory.

    Raises:
        ReidError: The graph does not run, a required option is missing or contradicts it, its
            output is not a usable embedding, or `out` contains another model.
    """
    options = preprocessing or Preprocessing()
    source = SourceGraph.load(Path(file), options.size)
    resolved = resolve_preprocessing(source, options)
    output_name = select_output(source, output_name)
    wrapper = wrap_graph(source, resolved, output_name)
    dim = check_embeddings(source, wrapper)
    content = wrapper.SerializeToString()
    space = sha256(f"{PREPROCESSING_VERSION}".encode() + content).hexdigest()[:16]
    check_output_directory(Path(out), space)
    data_types = {source.input_type, *(weight.data_type for weight in wrapper.graph.initializer)}
    manifest = Manifest(
        method="imported",
        space=space,
        height=source.height,
        width=source.width,
        dim=dim,
        batch=source.batch_size,
        modalities=("visible", "infrared"),
        max_tokens=None,
        precision="fp16" if TensorProto.FLOAT16 in data_types else "fp32",
        trained_on=(f"the training data of {source.file.name}",),
        licence=f"That of {source.file.name}",
    )
    log.info(
        "Input: %d×%d %s, with mean %s and std %s. Output: %r, %d dimensions.",
        *(source.height, source.width, resolved.color, resolved.mean, resolved.std),
        *(output_name, dim),
    )
    return write_model_directory(Path(out), manifest, {IMAGE_GRAPH: content})
