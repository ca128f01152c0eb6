"""Conversion of descriptions to token ids, in training and in inference."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

import msgspec
import numpy as np

from reid_sdk.errors import ReidError

MAX_CHARACTERS = 10_000
WORD_PATTERN = re.compile(r"\b[A-Za-z]{4,20}\b")  # a shorter word is one edit from too many others
MIN_TYPO_SIMILARITY = 0.75  # of a typo to its word, as of "bleu" to "blue"
LEXICON_SIZE = 1000
STOP_WORDS = {"the", "and", "with", "was", "has", "had", "wearing", "wears", "carrying"}


def build_lexicon(descriptions: Sequence[str]) -> tuple[str, ...]:
    """Return the most frequent words. One that occurs only once may be a typo, and is omitted."""
    counts = Counter(WORD_PATTERN.findall(" ".join(descriptions).lower()))
    return tuple(sorted(word for word, count in counts.most_common(LEXICON_SIZE) if count > 1))


def _is_single_edit(typo: str, word: str) -> bool:
    """Test for one insertion, deletion, substitution or transposition after the first letter."""
    index = 0
    while index < min(len(typo), len(word)) and typo[index] == word[index]:
        index += 1
    typo, word = typo[index:], word[index:]
    is_transposition = typo[:2] == word[:2][::-1] and typo[2:] == word[2:]
    return index > 0 and (typo[1:] in (word, word[1:]) or typo == word[1:] or is_transposition)


class TextTokenizer:
    """A tokenizer that first corrects each unknown word to a `lexicon` word one edit away."""

    def __init__(self, tokenizer_json: str, max_tokens: int, lexicon: Sequence[str] = ()) -> None:
        from tokenizers import Tokenizer  # an image query does not pay for this import

        fields = msgspec.json.decode(tokenizer_json, type=dict[str, msgspec.Raw])
        unpadded = msgspec.json.encode(fields | {"padding": None, "truncation": None})
        tokenizer = Tokenizer.from_str(unpadded.decode())
        # From 1.0 it must be compiled, but transformers holds the `train` extra below that.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self._max_tokens, self._lexicon = max_tokens, frozenset(lexicon)

    def validate_text(self, text: str) -> None:
        """Raise `ReidError` if `text` would be truncated, or has no word that the model knows."""
        if not isinstance(text, str):
            raise ReidError(f"text must be a string, got {type(text).__name__}.")
        excerpt = ascii(text[:40]) if len(text) <= 40 else f"{text[:40]!a}…"
        if len(text) > MAX_CHARACTERS or len(self._encode_text(text)) > self._max_tokens:
            raise ReidError(
                f"text {excerpt} exceeds this model's limit of {self._max_tokens} tokens "
                "(words and punctuation). Keep to what the person wore and carried."
            )
        words = set(re.findall(r"\b[a-z]{3,}\b", self._correct_spelling(text).lower())) - STOP_WORDS
        if not any(map(self._is_known_word, words)):
            raise ReidError(
                f"text {excerpt} has no word that this model knows. "
                'Describe the person in English: "red coat, black trousers".'
            )

    def tokenize(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return token ids and their mask, both int64 (n, tokens), padded to the longest text."""
        rows = [self._encode_text(text)[: self._max_tokens] for text in texts]
        ids, mask = np.zeros((2, len(rows), max(map(len, rows))), np.int64)
        for index, row in enumerate(rows):
            ids[index, : len(row)], mask[index, : len(row)] = row, 1
        return ids, mask

    def _encode_text(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(self._correct_spelling(text)).ids
        return ids

    def _correct_spelling(self, text: str) -> str:
        # A command line in another encoding arrives with surrogates, which the tokenizer rejects.
        text = text.encode(errors="ignore").decode()
        if not self._lexicon:
            return text
        return WORD_PATTERN.sub(self._correct_word, text, self._max_tokens)

    def _correct_word(self, match: re.Match[str]) -> str:
        if self._is_known_word(word := match[0].lower()):
            return match[0]
        # A more distant word is usually a different one: "pleated" is not a typo of "please".
        candidates = [candidate for candidate in self._lexicon if _is_single_edit(word, candidate)]
        return next(iter(get_close_matches(word, candidates, 1, MIN_TYPO_SIMILARITY)), match[0])

    def _is_known_word(self, word: str) -> bool:
        """A word that the tokenizer splits into pieces has no embedding of its own."""
        return (
            word in self._lexicon
            or len(self._tokenizer.encode(word, add_special_tokens=False).ids) == 1
        )
