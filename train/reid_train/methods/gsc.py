"""Granular Semantic Cognition."""

from reid_train.data.batches import Batch
from reid_train.losses.contrastive import compute_fwic_loss
from reid_train.losses.identity import compute_identity_loss
from reid_train.losses.metric import compute_center_separation_loss, compute_triplet_loss
from reid_train.methods.base import Losses, Method


class Gsc(Method):
    """L = L_id + L_tri + L_pd + L_cs + λ L_FWIC."""

    loss_names = (*Method.loss_names, "identity", "triplet", "centre_separation", "fwic")

    def forward(self, batch: Batch, step: int) -> Losses:
        features, embeddings, labels, alpha, losses = self.encode_batch(batch)
        losses["identity"] = compute_identity_loss(self.classifier(embeddings), labels)
        losses["triplet"] = compute_triplet_loss(features, batch.labels)
        losses["centre_separation"] = compute_center_separation_loss(features, batch.labels)
        if len(alpha):
            losses["fwic"] = compute_fwic_loss(alpha, labels[-len(alpha) :])
        return losses
