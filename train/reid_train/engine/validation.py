"""Validation during training. It is only reported: the final weights are always the last."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched

import torch
from torch import Tensor

from reid_sdk.evaluation.metrics import compute_retrieval_metrics
from reid_sdk.preprocessing.modality import MODALITIES, Modality
from reid_train.data.batches import Batch, BatchDataset
from reid_train.networks.network import Network
from reid_train.utils.rng import SeededRandom

IDENTITY_BATCH_SIZE = 16


def build_validation_batches(batches: BatchDataset) -> list[Batch]:
    """Sample, for each validation identity, a gallery photo and then a query in each modality."""
    rng = SeededRandom.from_path("validation")
    views: list[Modality] = ["visible", *batches.recipe.batches.modalities]
    return [
        batches.build_batch(labels, views, rng, is_training=False)
        for labels in batched(batches.dataset.validation_indices, IDENTITY_BATCH_SIZE, strict=False)
    ]


@torch.no_grad()
def compute_validation_scores(
    network: Network, batches: Sequence[Batch], device: torch.device
) -> dict[str, float]:
    """Return mAP in percent for each query type, and leave `network` in training mode."""
    network.eval()
    chunks: dict[str, list[tuple[Tensor, Tensor]]] = defaultdict(list)  # embeddings and labels
    for batch in (batch.to(device) for batch in batches):
        embeddings, pixels, parts = network.embed_images(batch.images, batch.modalities)
        is_query = batch.labels.diff(prepend=batch.labels[:1] - 1) == 0  # all but each first image
        chunks["gallery"].append((embeddings[~is_query], batch.labels[~is_query]))
        if len(batch.token_ids):
            (text,) = network.embed_text(batch.token_ids, batch.token_mask)
            (fused,) = network.embed_fused(pixels, parts, text[batch.text_indices])
            chunks["text"].append((text, batch.text_labels))
        for modality_index, modality in enumerate(MODALITIES):
            is_selected = is_query & (batch.modalities == modality_index)
            chunks[modality].append((embeddings[is_selected], batch.labels[is_selected]))
            if (has_text := is_selected & (batch.text_indices >= 0)).any():
                chunks[f"{modality}+text"].append((fused[has_text], batch.labels[has_text]))
    network.train()

    queries = {
        query_type: [torch.cat(column).cpu() for column in zip(*pairs, strict=True)]
        for query_type, pairs in chunks.items()
    }
    gallery, gallery_labels = queries.pop("gallery")
    scores = {}
    for query_type, (embeddings, labels) in queries.items():
        if len(labels):
            metrics = compute_retrieval_metrics(
                (embeddings @ gallery.T).numpy(), labels.tolist(), gallery_labels.tolist()
            )
            scores[query_type] = 100 * metrics.mean_ap
    return scores
