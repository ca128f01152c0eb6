"""Random English descriptions of an appearance."""

from reid_train.generate.appearance import Appearance, Item
from reid_train.generate.vocabulary import (
    COLOUR_WORDS,
    FILLER_PHRASES,
    HAIR_COLOUR_WORDS,
    HAIR_STYLE_WORDS,
    ITEM_WORDS,
    PATTERN_WORDS,
    PERSON_WORDS,
    PLURAL_ITEMS,
    SLEEVE_WORDS,
)
from reid_train.utils.rng import SeededRandom


def generate_description(appearance: Appearance, rng: SeededRandom) -> str:
    """Return a sentence or a list of fragments, with random synonyms and omissions."""
    detail_level = rng.uniform(0.25, 0.95)  # scales the probability of optional attributes
    is_terse = rng.sample_bernoulli(0.25)

    def describe_item(item: Item, *adjectives: str, colour_probability: float) -> str:
        colour = _describe_colour(item, rng) if rng.sample_bernoulli(colour_probability) else ""
        words = [colour, *adjectives] if rng.sample_bernoulli(0.7) else [*adjectives, colour]
        phrase = " ".join(filter(None, [*words, _sample_synonym(ITEM_WORDS[item.kind], rng)]))
        return phrase if is_terse or item.kind in PLURAL_ITEMS else _add_article(phrase)

    sleeves = (
        _sample_synonym(SLEEVE_WORDS[appearance.sleeves], rng)
        if rng.sample_bernoulli(0.7 * detail_level)
        else ""
    )
    worn_phrases = [describe_item(appearance.top, sleeves, colour_probability=0.96)]
    if appearance.undershirt and rng.sample_bernoulli(0.6 * detail_level):
        worn_phrases[0] += f" over {describe_item(appearance.undershirt, colour_probability=1)}"
    if appearance.lower and rng.sample_bernoulli(0.55 + 0.5 * detail_level):
        worn_phrases.append(describe_item(appearance.lower, colour_probability=0.92))
    if rng.sample_bernoulli(0.15):
        worn_phrases.reverse()
    if rng.sample_bernoulli(0.4 * detail_level):
        worn_phrases.append(describe_item(appearance.shoes, colour_probability=0.9))
    accessories = filter(None, (appearance.vest, appearance.hat, appearance.scarf))
    worn_phrases += [
        describe_item(item, colour_probability=0.7)
        for item in accessories
        if rng.sample_bernoulli(0.8)
    ]
    if appearance.has_glasses and rng.sample_bernoulli(0.3 * detail_level):
        worn_phrases.append("glasses")
    carried_phrases = [
        describe_item(bag, colour_probability=0.5)
        for bag in appearance.bags
        if rng.sample_bernoulli(0.4 + 0.6 * detail_level)
    ]
    if not appearance.bags and rng.sample_bernoulli(0.15):
        carried_phrases = [
            _sample_synonym("no bag, no bag, no backpack, no bags, no rucksack, nothing", rng)
        ]

    subject = _describe_subject(appearance, detail_level, rng)
    filler = [_sample_synonym(FILLER_PHRASES, rng)] if rng.sample_bernoulli(0.12) else []
    if is_terse:
        parts = [subject] * rng.sample_bernoulli(0.6) + worn_phrases + carried_phrases + filler
        if rng.sample_bernoulli(0.4):
            rng.shuffle(parts)
        return rng.choice((", ", ", ", " ", "; ")).join(parts)
    pronoun = "she" if appearance.body.is_female else "he"
    wearing_verb = rng.choice((" wearing", " wearing", " in", " dressed in", f". {pronoun} wears"))
    carrying_verb = rng.choice((", carrying", ", with", " with", f". {pronoun} has"))
    sentence = f"{_add_article(subject)}{wearing_verb} {_join_phrases(worn_phrases)}" + (
        f"{carrying_verb} {_join_phrases(carried_phrases)}" if carried_phrases else ""
    )
    return ", ".join([sentence, *filler]) + rng.choice(("", "."))


def _describe_subject(appearance: Appearance, detail_level: float, rng: SeededRandom) -> str:
    noun = _sample_synonym(PERSON_WORDS[appearance.body.is_female, appearance.body.is_child], rng)
    if rng.sample_bernoulli(0.08):
        noun = _sample_synonym("person, pedestrian", rng)
    if not (
        appearance.has_visible_hair
        and rng.sample_bernoulli(detail_level + 0.2 * (appearance.hair.colour != "black"))
    ):
        return noun
    if appearance.hair.kind == "bald":
        return f"bald {noun}"
    style = _sample_synonym(HAIR_STYLE_WORDS[appearance.hair.kind], rng)
    colour = _sample_synonym(HAIR_COLOUR_WORDS[appearance.hair.colour], rng)
    templates = [
        f"{noun} with {style} hair",
        f"{noun} with {style} {colour} hair",
        f"{noun} with {colour} hair",
        f"{colour} {noun}" if colour.startswith("blond") else f"{colour}-haired {noun}",
    ]
    if appearance.hair.kind in ("ponytail", "bun"):
        templates.append(f"{noun} with a {appearance.hair.kind}")
    return rng.choice(templates)


def _describe_colour(item: Item, rng: SeededRandom) -> str:
    words = _sample_synonym(COLOUR_WORDS[item.colour], rng)
    if item.pattern not in ("plain", "print") and rng.sample_bernoulli(0.5):
        words += f" and {_sample_synonym(COLOUR_WORDS[item.secondary_colour], rng)}"
    if rng.sample_bernoulli(0.03 if item.pattern == "plain" else 0.5):
        words += f" {_sample_synonym(PATTERN_WORDS[item.pattern], rng)}"
    return words


def _sample_synonym(synonyms: str, rng: SeededRandom) -> str:
    return rng.choice(synonyms.split(", "))


def _add_article(phrase: str) -> str:
    return f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"


def _join_phrases(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
