"""Contrastive learning on pseudo-labels, against cluster centroids and per-camera proxies."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from reid_train.data.batches import Batch
from reid_train.data.subjects import IdentityDataset
from reid_train.losses.contrastive import compute_contrastive_loss
from reid_train.methods.base import Losses, Method
from reid_train.networks.network import Network
from reid_train.recipes import Recipe

TEMPERATURE = 0.05
CENTROID_MOMENTUM = 0.2
PROXY_LOSS_WEIGHT = 0.5


class ClusterContrast(Method):
    """`classifier` is a memory bank of cluster centroids, updated with momentum."""

    loss_names = (*Method.loss_names, "identity")
    proxies: Tensor  # (proxies, dim), the centroid of each cluster in each of its cameras
    proxy_labels: Tensor  # (proxies,)

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        dataset: IdentityDataset,
        proxies: Tensor,
        proxy_labels: Tensor,
    ) -> None:
        super().__init__(network, recipe, dataset)
        self.register_buffer("proxies", proxies, persistent=False)
        self.register_buffer("proxy_labels", proxy_labels, persistent=False)
        sums = torch.zeros_like(self.classifier.weight).index_add(0, proxy_labels, proxies)
        self._set_centroids(sums)

    def forward(self, batch: Batch, step: int) -> Losses:
        features, embeddings, labels, _, losses = self.encode_batch(batch)
        embeddings, centroids = normalize(embeddings), self.classifier.weight
        positive_mask = labels[:, None] == self.proxy_labels
        proxy_loss = compute_contrastive_loss(embeddings, self.proxies, positive_mask)
        cluster_loss = cross_entropy(self.classifier(embeddings) / TEMPERATURE, labels)
        losses["identity"] = cluster_loss + PROXY_LOSS_WEIGHT * proxy_loss

        image_embeddings = embeddings[: len(features)].detach()
        sums = torch.zeros_like(centroids).index_add(0, batch.labels, image_embeddings)
        self._set_centroids(
            CENTROID_MOMENTUM * centroids + (1 - CENTROID_MOMENTUM) * normalize(sums)
        )
        return losses

    def _set_centroids(self, centroids: Tensor) -> None:
        self.classifier.weight = nn.Parameter(normalize(centroids), requires_grad=False)
