"""Text encoders: a small transformer over frozen word vectors, or a full pretrained model."""

import json
from collections.abc import Sequence

import torch
from msgspec import Struct
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import normalize

from reid_sdk.errors import ReidError
from reid_sdk.preprocessing.tokenizer import TextTokenizer, build_lexicon
from reid_train.recipes.schema import TextRecipe


class TextEncoderConfig(Struct, frozen=True):
    """Rebuilds a text encoder without a download. The field names are stored in checkpoints."""

    tokenizer: str  # JSON
    config: str  # JSON
    lexicon: tuple[str, ...] = ()  # frequent words of the descriptions, for spelling correction


class WordVectorLayers(nn.Module):
    """A transformer over frozen word vectors, which keep an unseen word close to its synonyms."""

    def __init__(self, vocabulary_size: int, recipe: TextRecipe) -> None:
        super().__init__()
        width = recipe.width
        self.words = nn.Embedding(vocabulary_size, recipe.word_dim).requires_grad_(False)
        self.blur = nn.Dropout(0.1)  # prevents overfitting to the vectors of training words
        self.widen = nn.Linear(recipe.word_dim, width)
        # This convolution is the only source of word order, which binds a colour to its garment.
        self.neighbours = nn.Conv1d(width, width, 5, padding=2, groups=4)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 4, 2 * width, 0, batch_first=True, norm_first=True)
            for _ in range(recipe.layers)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, ids: Tensor, mask: Tensor) -> tuple[Tensor]:
        """Return token features of shape (batch, tokens, width), as a Hugging Face model does."""
        tokens = self.widen(self.blur(self.words(ids))) * mask.unsqueeze(-1)
        tokens = tokens + self.neighbours(tokens.mT).mT.relu()
        for layer in self.layers:
            tokens = layer(tokens, src_key_padding_mask=mask == 0)
        return (self.norm(tokens),)


class TextEncoder(nn.Module):
    """Mean-pools token features, and projects them to the embedding size."""

    def __init__(self, recipe: TextRecipe, language: TextEncoderConfig, dim: int) -> None:
        super().__init__()
        self.body: nn.Module
        config = json.loads(language.config)
        if recipe.kind == "full":
            from transformers import AutoConfig, AutoModel  # slow to import

            model_config = AutoConfig.for_model(**config)
            self.body = AutoModel.from_config(model_config, attn_implementation="eager")
            width = model_config.hidden_size
        else:
            self.body, width = WordVectorLayers(config["vocab_size"], recipe), recipe.width
        self.to_vector = nn.Linear(width, dim)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Map token ids and their mask, both (batch, tokens), to (batch, dim)."""
        weights = mask.unsqueeze(-1).float()
        pooled = (self.body(ids, mask)[0] * weights).sum(1) / weights.sum(1)
        embeddings: Tensor = self.to_vector(pooled)
        return embeddings


def load_pretrained_text_encoder(
    recipe: TextRecipe, examples: Sequence[str]
) -> tuple[TextEncoderConfig, dict[str, Tensor]]:
    """Download the pretrained model `recipe.source`.

    Args:
        recipe: The text encoder's configuration.
        examples: Training descriptions, which define the lexicon and the words in use.

    Returns:
        The encoder's configuration, and the state dict of `TextEncoder.body`.

    Raises:
        ReidError: The model cannot be loaded.
    """
    from transformers import AutoModel, AutoTokenizer, logging

    logging.disable_progress_bar()
    try:
        source = AutoModel.from_pretrained(recipe.source, use_safetensors=True)
        tokenizer: Tokenizer = AutoTokenizer.from_pretrained(recipe.source).backend_tokenizer
    except (OSError, ValueError) as error:
        raise ReidError(f"network.text.source: cannot load {recipe.source!r} ({error}).") from None
    language = TextEncoderConfig(
        tokenizer.to_str(), source.config.to_json_string(), build_lexicon(examples)
    )
    if recipe.kind == "full":
        return language, source.state_dict()
    ids, _ = TextTokenizer(language.tokenizer, recipe.max_tokens).tokenize(examples)
    word_vectors = source.get_input_embeddings().weight.detach()
    return language, {
        "words.weight": _reduce_dimensions(
            word_vectors, torch.tensor(ids).unique(), recipe.word_dim
        )
    }


def _reduce_dimensions(word_vectors: Tensor, used_ids: Tensor, dim: int) -> Tensor:
    """Apply PCA, giving the words in `used_ids` the same total weight as the whole vocabulary."""
    word_vectors = normalize(word_vectors - word_vectors.mean(0), dim=1)
    covariance = word_vectors.T.cov() + word_vectors[used_ids].T.cov()
    components = torch.linalg.eigh(covariance).eigenvectors[:, -dim:]
    return normalize(word_vectors @ components, dim=1) * float(dim**0.5)
