"""Cross-classification, for identities that have only photos, only sketches, or both."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.modality import MODALITIES
from reid_train.data.batches import Batch
from reid_train.data.subjects import IdentityDataset
from reid_train.losses.alignment import compute_alignment_loss
from reid_train.losses.identity import compute_identity_loss
from reid_train.losses.metric import compute_triplet_loss
from reid_train.methods.base import Losses, Method, create_classifier
from reid_train.networks.network import Network
from reid_train.recipes import Recipe

SKETCH_INDEX = MODALITIES.index("sketch")


class CrossClassification(Method):
    """The paper's E is `network`, C is `classifier`, and C_r and C_s are `specialists`."""

    loss_names = (*Method.loss_names, "identity", "triplet", "alignment", "cross_classification")
    class_masks: Tensor  # (2, identities): which have photos, and which have sketches

    def __init__(self, network: Network, recipe: Recipe, dataset: IdentityDataset) -> None:
        super().__init__(network, recipe, dataset)
        self.specialists = nn.ModuleList(
            create_classifier(network.dim, dataset.training_count) for _ in range(2)
        )
        masks = [
            [bool({*person.modalities} - {"sketch"}), "sketch" in person.modalities]
            for person in map(dataset.get_person, range(dataset.training_count))
        ]
        self.register_buffer("class_masks", torch.tensor(masks).T, persistent=False)

    @classmethod
    def check_dataset(cls, dataset: IdentityDataset) -> None:
        people = map(dataset.get_person, range(dataset.training_count))
        if not any("sketch" in person.modalities for person in people):
            raise ReidError(
                f"`data` must have sketches for the method 'sketch', but {dataset.name} has none. "
                "An S-Market-style dataset generates them from photos."
            )

    def forward(self, batch: Batch, step: int) -> Losses:
        """Alternate the paper's steps 1 and 2, each on its own batch."""
        features, embeddings, labels, _, losses = self.encode_batch(batch)
        image_embeddings, is_sketch = embeddings[: len(features)], batch.modalities == SKETCH_INDEX
        losses["identity"] = compute_identity_loss(self.classifier(embeddings), labels)
        losses["triplet"] = compute_triplet_loss(features, batch.labels)
        losses["alignment"] = compute_alignment_loss(features, batch.labels, is_sketch)
        if self.recipe.losses.cross_classification:
            compute_loss = (
                self.compute_same_modality_loss if step % 2 else self.compute_cross_modality_loss
            )
            losses["cross_classification"] = compute_loss(image_embeddings, batch.labels, is_sketch)
        return losses

    def compute_same_modality_loss(
        self, embeddings: Tensor, labels: Tensor, is_sketch: Tensor
    ) -> Tensor:
        """Step 1: classify each image among the identities that occur in its modality.

        Rows trained only as negatives would push sketches away from photos in step 2.
        """
        total = embeddings.new_zeros(())
        for index, (classifier, class_mask) in enumerate(
            zip(self.specialists, self.class_masks, strict=True)
        ):
            if (is_selected := is_sketch == index).any():
                logits = classifier(embeddings[is_selected])[:, class_mask]
                targets = (class_mask.cumsum(0) - 1)[labels[is_selected]]
                total = total + is_selected.sum() * compute_identity_loss(logits, targets)
        return total / len(embeddings)

    def compute_cross_modality_loss(
        self, embeddings: Tensor, labels: Tensor, is_sketch: Tensor
    ) -> Tensor:
        """Step 2: classify each image with the other modality's frozen classifier.

        An identity that does not occur in that modality uses its row of C.
        """
        photo_logits, sketch_logits = (
            linear(embeddings, torch.where(mask[:, None], weight, self.classifier.weight).detach())
            for weight, mask in zip(self.specialists.parameters(), self.class_masks, strict=True)
        )
        logits = torch.where(is_sketch[:, None], photo_logits, sketch_logits)
        return compute_identity_loss(logits, labels)
