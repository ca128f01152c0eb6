"""Export of a checkpoint to a model directory."""

import logging
from io import BytesIO
from pathlib import Path

import msgspec
import onnx
import torch
from PIL import Image

from reid_export.calibration_data import sample_feeds
from reid_export.graph_specs import build_graph_specs
from reid_export.model_directory import check_output_directory, write_model_directory
from reid_export.optimization import optimize_image_graph, specialize_image_graph
from reid_export.precision import convert_to_fp16, quantize_to_int8, store_weights_in_fp16
from reid_export.tracing import trace_graph
from reid_export.verification import verify_graph, verify_modality_graphs, verify_reduced_precision
from reid_sdk.errors import ReidError
from reid_sdk.inference.manifest import (
    EXAMPLE_IMAGE_FILE,
    FP16_IMAGE_GRAPH,
    IMAGE_GRAPH,
    LEXICON_FILE,
    REFERENCE_OUTPUTS_FILE,
    TOKENIZER_FILE,
    Manifest,
    ReferenceOutputs,
    get_modality_graph_name,
)
from reid_sdk.preprocessing.tokenizer import TextTokenizer
from reid_train.checkpoint import Checkpoint
from reid_train.networks.network import Network
from reid_train.recipes import Recipe

logger = logging.getLogger(__name__)

PRECISIONS = ("fp32", "fp16", "int8")
CALIBRATION_CROP_COUNT, VERIFICATION_CROP_COUNT = 256, 32
EXAMPLE_TEXT = "a man in a black jacket"


def export(
    checkpoint: str | Path,
    out: Path,
    *,
    method: str | None = None,
    precision: str = "fp32",
    calibration: Path | None = None,
) -> Manifest:
    """Export a checkpoint to ONNX. Nothing is written until every graph is verified.

    Args:
        checkpoint: A shipped model's name, a checkpoint file, or a training output directory.
        out: The model directory to write.
        method: If given, the method that the checkpoint must have: "gsc" or "sketch".
        precision: The image graph's arithmetic: "fp32", "fp16" or "int8".
        calibration: A directory of crops for int8. By default, generated people are used.

    Returns:
        The manifest that was written.

    Raises:
        ReidError: An argument is invalid, `out` holds another model, or a graph fails its checks.
    """
    if precision not in PRECISIONS:
        raise ReidError(f"`precision` must be one of {', '.join(PRECISIONS)}, got {precision!r}.")
    if calibration and precision != "int8":
        raise ReidError(f"`calibration` needs `precision` int8, got {precision}.")
    source = Checkpoint.load(checkpoint)
    header, recipe = source.header, source.header.recipe
    if method not in (None, recipe.method):
        raise ReidError(
            f"`method` must be {recipe.method} for checkpoint {checkpoint}, got {method}."
        )
    check_output_directory(out, space := source.compute_space())

    network, graphs = source.build_network(), {}
    for spec in build_graph_specs(network, recipe.batches.modalities):
        traced = trace_graph(network, spec)
        if spec.file_name == IMAGE_GRAPH:
            traced = optimize_image_graph(traced)
        is_stored_in_fp16 = recipe.stored_as == "float16"
        graphs[spec.file_name] = store_weights_in_fp16(traced) if is_stored_in_fp16 else traced
        cosine = verify_graph(network, spec, graphs[spec.file_name])
        logger.info("%s agrees with torch: cosine %.6f.", spec.file_name, cosine)
        if spec.file_name == IMAGE_GRAPH:
            graphs |= _reduce_precision(traced, recipe, precision, calibration)
    files = {name: graph.SerializeToString() for name, graph in graphs.items()}
    files |= _build_modality_graphs(files[IMAGE_GRAPH], recipe)
    files |= _build_example_files(network)
    if header.language:
        files[TOKENIZER_FILE] = header.language.tokenizer.encode()
        files[LEXICON_FILE] = "\n".join(header.language.lexicon).encode()
    manifest = Manifest(
        method=recipe.method,
        space=space,
        height=recipe.network.height,
        width=recipe.network.width,
        dim=network.dim,
        modalities=recipe.batches.modalities,
        max_tokens=recipe.network.text.max_tokens if header.language else None,
        precision=precision,
        trained_on=header.trained_on,
        licence=header.licence,
    )
    return write_model_directory(out, manifest, files)


def _reduce_precision(
    original: onnx.ModelProto, recipe: Recipe, precision: str, calibration: Path | None
) -> dict[str, onnx.ModelProto]:
    """CUDA runs fp16 in place of int8, and wherever the weights have only 16 bits anyway."""
    size, modalities = (recipe.network.width, recipe.network.height), recipe.batches.modalities
    variants = {}
    if precision == "int8":
        logger.info("Calibrating on %s.", calibration or "generated people")
        feeds = sample_feeds(CALIBRATION_CROP_COUNT, size, modalities, calibration)
        variants[IMAGE_GRAPH] = "int8", quantize_to_int8(original, feeds[1::2]), feeds[::2]
    if precision != "fp32" or recipe.stored_as == "float16":
        name = IMAGE_GRAPH if precision == "fp16" else FP16_IMAGE_GRAPH
        feeds = sample_feeds(VERIFICATION_CROP_COUNT, size, modalities)
        variants[name] = "fp16", convert_to_fp16(original), feeds
    for name, (variant_precision, graph, feeds) in variants.items():
        cosine = verify_reduced_precision(graph, original, variant_precision, feeds)
        logger.info("%s in %s agrees with fp32: mean cosine %.6f.", name, variant_precision, cosine)
    return {name: graph for name, (_, graph, _) in variants.items()}


def _build_modality_graphs(image_graph: bytes, recipe: Recipe) -> dict[str, bytes]:
    streams, modalities = recipe.network.backbone.streams, recipe.batches.modalities
    files = {
        get_modality_graph_name(modality): specialize_image_graph(
            image_graph, streams.index(modality) if modality in streams else 0
        ).SerializeToString()
        for modality in modalities
    }
    (feed,) = sample_feeds(2, (recipe.network.width, recipe.network.height), modalities)
    verify_modality_graphs(files | {IMAGE_GRAPH: image_graph}, modalities, feed["images"])
    return files


@torch.no_grad()
def _build_example_files(network: Network) -> dict[str, bytes]:
    """Return an image and its embeddings from torch, against which any runtime can be checked."""
    (feed,) = sample_feeds(1, (network.recipe.width, network.recipe.height), ("visible",))
    Image.fromarray(feed["images"][0]).save(png := BytesIO(), "PNG")
    image, feature_map, parts = network.embed_images(*map(torch.from_numpy, feed.values()))
    outputs = ReferenceOutputs(image[0].tolist())
    if network.text_config:
        tokenizer = TextTokenizer(network.text_config.tokenizer, network.recipe.text.max_tokens)
        (text,) = network.embed_text(*map(torch.from_numpy, tokenizer.tokenize([EXAMPLE_TEXT])))
        (fused,) = network.embed_fused(feature_map, parts, text)
        outputs = ReferenceOutputs(outputs.image, EXAMPLE_TEXT, text[0].tolist(), fused[0].tolist())
    return {
        EXAMPLE_IMAGE_FILE: png.getvalue(),
        REFERENCE_OUTPUTS_FILE: msgspec.json.encode(outputs),
    }
