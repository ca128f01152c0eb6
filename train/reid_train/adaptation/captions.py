"""Pseudo-descriptions for clusters, so that the text encoder adapts with the image encoder."""

from itertools import batched

import torch
from torch import Tensor

from reid_sdk.preprocessing.tokenizer import TextTokenizer
from reid_train.generate.person import GeneratedPerson
from reid_train.networks.network import Network
from reid_train.networks.text import TextEncoderConfig
from reid_train.utils.rng import SeededRandom

CAPTIONS_PER_CLUSTER = 30
TEXT_BATCH_SIZE = 128
TEMPERATURE = 0.05


class CaptionBank:
    """Generated descriptions, with their embeddings from before adaptation."""

    @torch.no_grad()
    def __init__(
        self,
        network: Network,
        text_config: TextEncoderConfig,
        caption_count: int,
        device: torch.device,
    ) -> None:
        rng = SeededRandom.from_path("captions")
        people = (GeneratedPerson("captions", index) for index in range(caption_count))
        # Sorting by length reduces padding.
        self._texts = sorted((person.sample_description(rng) for person in people), key=len)
        tokenizer = TextTokenizer(text_config.tokenizer, network.recipe.text.max_tokens)
        network.eval()
        embeddings: list[Tensor] = []
        for texts in batched(self._texts, TEXT_BATCH_SIZE, strict=False):
            arrays = tokenizer.tokenize(texts)
            embeddings += network.embed_text(
                *(torch.from_numpy(array).to(device) for array in arrays)
            )
        self._embeddings = torch.cat(embeddings).cpu()

    def select_captions(self, centroids: Tensor) -> list[list[str]]:
        """For each row of `centroids`, (clusters, dim), return the captions most specific to it."""
        log_probabilities = (centroids @ self._embeddings.T / TEMPERATURE).log_softmax(0)
        top_indices = log_probabilities.topk(CAPTIONS_PER_CLUSTER).indices.tolist()
        return [[self._texts[index] for index in indices] for indices in top_indices]
