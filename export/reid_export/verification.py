"""Checks that an exported graph computes what its network does."""

from collections.abc import Sequence

import numpy as np
import onnx
import torch
from torch.nn.functional import cosine_similarity

from reid_export.graph_specs import GraphSpec
from reid_export.precision import Feed
from reid_sdk.errors import ReidError
from reid_sdk.inference.manifest import IMAGE_GRAPH, get_modality_graph_name
from reid_sdk.inference.onnx_session import OnnxSession
from reid_sdk.preprocessing.modality import MODALITIES, Modality
from reid_train.networks.network import Network

MIN_COSINE = 0.9999
MIN_MEAN_COSINE = {"fp16": 0.999, "int8": 0.993}  # with fp32; docs/export.md gives the reason
CONTROL_FLOW_OPERATORS = {"If", "Loop", "Scan"}


class ExportError(ReidError):
    """A graph does not compute what its network does."""


@torch.no_grad()
def verify_graph(network: Network, spec: GraphSpec, model: onnx.ModelProto) -> float:
    """Return the lowest cosine between onnxruntime and torch, over all rows of all outputs."""
    if operators := CONTROL_FLOW_OPERATORS & {node.op_type for node in model.graph.node}:
        raise ExportError(
            f"{spec.file_name}: has control flow ({', '.join(operators)}). Nothing was written."
        )
    onnx.checker.check_model(model, full_check=True)
    session, lowest = OnnxSession(model.SerializeToString()), 1.0
    for case, inputs in spec.cases.items():
        feed = {
            name: each.contiguous().numpy() for name, each in zip(spec.inputs, inputs, strict=True)
        }
        outputs = session.run(spec.outputs, feed), getattr(network, spec.method_name)(*inputs)
        for name, actual, expected in zip(spec.outputs, *outputs, strict=True):
            rows = torch.from_numpy(actual).flatten(1).double(), expected.flatten(1).double()
            cosine = float(cosine_similarity(*rows).min())
            if not cosine >= MIN_COSINE:  # true of NaN too
                raise ExportError(
                    f"{spec.file_name}: {name} disagrees with torch at {case} (cosine "
                    f"{cosine:.5f}, under {MIN_COSINE}). Nothing was written."
                )
            lowest = min(lowest, cosine)
    return lowest


def verify_reduced_precision(
    reduced: onnx.ModelProto, original: onnx.ModelProto, precision: str, feeds: Sequence[Feed]
) -> float:
    """Return the mean cosine between an image graph's embeddings and its fp32 original's."""
    onnx.checker.check_model(reduced, full_check=True)
    sessions = (OnnxSession(model.SerializeToString()) for model in (reduced, original))
    actual, expected = (
        np.concatenate([session.run(["vectors"], feed)[0] for feed in feeds])
        for session in sessions
    )
    cosine, minimum = float(np.vecdot(actual, expected).mean()), MIN_MEAN_COSINE[precision]
    if not cosine >= minimum:
        raise ExportError(
            f"`precision` {precision} is too low for this model: the mean cosine with fp32 must be "
            f"at least {minimum}, got {cosine:.4f}. Nothing was written."
        )
    return cosine


def verify_modality_graphs(
    files: dict[str, bytes], modalities: Sequence[Modality], images: np.ndarray
) -> None:
    """Raise `ExportError` unless each modality's graph agrees with image.onnx on `images`."""
    general = OnnxSession(files[IMAGE_GRAPH])
    for modality in modalities:
        name = get_modality_graph_name(modality)
        session = OnnxSession(files[name], external_files={IMAGE_GRAPH: files[IMAGE_GRAPH]})
        (actual,) = session.run(["vectors"], {"images": images})
        indices = np.full(len(images), MODALITIES.index(modality))
        (expected,) = general.run(["vectors"], {"images": images, "modalities": indices})
        if not (cosine := np.vecdot(actual, expected).min()) >= MIN_MEAN_COSINE["fp16"]:
            raise ExportError(
                f"{name}: disagrees with {IMAGE_GRAPH} (cosine {cosine:.5f}). Nothing was written."
            )
