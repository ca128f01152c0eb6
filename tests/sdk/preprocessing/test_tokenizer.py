"""Descriptions as people type them."""

import numpy as np
import pytest

from reid_sdk import ReidError
from reid_sdk.preprocessing.tokenizer import build_lexicon
from reid_train.generate.person import GeneratedPerson
from reid_train.utils.rng import SeededRandom


@pytest.fixture(scope="module")
def generated_people():
    return [GeneratedPerson("text", number) for number in range(3000)]


@pytest.fixture(scope="module")
def compute_similarity(gsc, generated_people):
    """The mean similarity of a text to the people whose appearance satisfies a predicate."""

    def compute_similarity(text, predicate):
        selected = [person for person in generated_people if predicate(person.appearance)][:16]
        photos = [
            person.render_image("visible", SeededRandom.from_path(n))
            for n, person in enumerate(selected)
        ]
        return float(np.mean(gsc.embed(photos) @ gsc.embed_query(text=text)[0]))

    return compute_similarity


def match_outfit(top, lower):
    return lambda appearance: (
        appearance.lower and (appearance.top.colour, appearance.lower.colour) == (top, lower)
    )


@pytest.mark.parametrize(
    "variant",
    ["BLACK JACKET, Blue Jeans", "blak jaket, blue jeasn", "black  jackett,\tblue jeans\n"],
)
def test_capitals_and_typos_change_nothing(gsc, variant):
    assert np.array_equal(*gsc.embed_query(text=["black jacket, blue jeans", variant]))


def test_real_word_is_not_corrected(gsc):
    """ "blanket" resembles "black", and "shore" resembles "short"."""
    for real, similar in ("blanket", "black"), ("shore", "short"):
        assert not np.allclose(*gsc.embed_query(text=[real, similar]), atol=0.01)


@pytest.mark.parametrize("text", ["qwrtpzx vbnmk", "wearing the", "12345", "黒いジャケット"])
def test_text_with_no_usable_word_is_refused(gsc, text):
    with pytest.raises(ReidError, match="no word"):
        gsc.embed_query(text=text)


def test_a_colour_belongs_to_its_garment(compute_similarity):
    original, swapped = "white top, black trousers", "black top, white trousers"
    for text, other, people in (
        (original, swapped, match_outfit("white", "black")),
        (swapped, original, match_outfit("black", "white")),
    ):
        assert compute_similarity(text, people) > compute_similarity(other, people) + 0.05


def test_no_bag_differs_from_a_bag(compute_similarity):
    def compute_margin(text):
        with_backpack = compute_similarity(
            text, lambda appearance: "backpack" in [bag.kind for bag in appearance.bags]
        )
        return with_backpack - compute_similarity(text, lambda appearance: not appearance.bags)

    assert (
        compute_margin("a person with a backpack") > 0 > compute_margin("a person with no backpack")
    )


def test_unseen_word_is_near_its_synonym(gsc):
    unseen, *known = gsc.embed_query(text=["azure top", "blue top", "red top", "yellow top"])
    assert np.argmax(known @ unseen) == 0


def test_lexicon_omits_short_words_and_single_occurrences():
    assert build_lexicon(["Red coat, blue jeans", "red coat, bleu jeans"]) == ("coat", "jeans")


@pytest.mark.parametrize(
    ("text", "other_text", "is_corrected"),
    [
        ("blak jaket", "black jacket", True),
        ("bleu jackett", "blue jacket", True),
        ("purpel coat", "purple coat", True),
        ("pleated skirt", "please skirt", False),
        ("unhooded parka", "hooded parka", False),
        ("blue sweats", "blue sweater", False),
        ("red trackies", "red trainers", False),
    ],
)
def test_spelling_correction_is_limited_to_one_edit(gsc, text, other_text, is_corrected):
    embedding, other_embedding = gsc.embed_query(text=[text, other_text])
    assert (embedding @ other_embedding > 0.9999) == is_corrected
