"""The attributes of a person, from which both the mesh and the descriptions are generated."""

from dataclasses import dataclass

from reid_train.generate.bodies import Body, load_bodies
from reid_train.generate.materials import COLOUR_RANGES
from reid_train.utils.rng import SeededRandom

EQUAL_COLOUR_WEIGHTS = dict.fromkeys(COLOUR_RANGES, 1.0)
TOP_COLOUR_WEIGHTS = dict.fromkeys(COLOUR_RANGES, 2.0) | {
    "black": 19, "white": 22, "grey": 5, "light grey": 4, "dark grey": 3,
    "red": 6, "blue": 4, "navy": 4, "yellow": 4, "pink": 3, "green": 3, "light blue": 3,
}  # fmt: skip
LOWER_COLOUR_WEIGHTS = dict.fromkeys(COLOUR_RANGES, 0.8) | {
    "black": 36, "navy": 8, "dark grey": 8, "grey": 6, "light grey": 3, "white": 6,
    "beige": 7, "brown": 4, "olive": 3, "denim": 3,
}  # fmt: skip
JEANS_COLOUR_WEIGHTS = {"denim": 55, "navy": 20, "light blue": 10, "black": 10, "dark grey": 5}
SHOE_COLOUR_WEIGHTS = EQUAL_COLOUR_WEIGHTS | {
    "black": 22,
    "white": 14,
    "grey": 5,
    "brown": 5,
    "dark grey": 5,
}
BAG_COLOUR_WEIGHTS = EQUAL_COLOUR_WEIGHTS | {
    "black": 16,
    "navy": 3,
    "brown": 3,
    "dark grey": 3,
    "red": 2,
}
HAIR_COLOUR_WEIGHTS = {"black": 58, "brown": 19, "blonde": 16, "red": 2, "grey": 5}

SUMMER_TOP_WEIGHTS = {
    "t-shirt": 48, "polo": 8, "shirt": 13, "tank top": 2,
    "sweater": 3, "hoodie": 3, "jacket": 5, "cardigan": 1,
}  # fmt: skip
WINTER_TOP_WEIGHTS = {"sweater": 3, "hoodie": 4, "jacket": 7, "cardigan": 1, "coat": 5, "puffer": 5}
FEMALE_SUMMER_TOP_WEIGHTS = SUMMER_TOP_WEIGHTS | {
    "t-shirt": 36, "polo": 2, "tank top": 5, "cardigan": 4, "dress": 15,
}  # fmt: skip
FEMALE_WINTER_TOP_WEIGHTS = WINTER_TOP_WEIGHTS | {"cardigan": 4, "coat": 7}
LOWER_WEIGHTS = {"trousers": 35, "jeans": 23, "shorts": 42}
FEMALE_LOWER_WEIGHTS = {"trousers": 15, "jeans": 18, "leggings": 11, "shorts": 36, "skirt": 20}
HAIR_STYLE_WEIGHTS = {"short": 90, "bald": 4, "bob": 3, "long": 2, "ponytail": 1}
FEMALE_HAIR_STYLE_WEIGHTS = {"short": 6, "bob": 17, "long": 42, "ponytail": 28, "bun": 7}
TOP_PATTERN_WEIGHTS = {
    "plain": 54,
    "print": 22,
    "striped": 8,
    "checked": 5,
    "patterned": 6,
    "two-tone": 5,
}
LOWER_PATTERN_WEIGHTS = {"plain": 90, "striped": 1, "checked": 3, "patterned": 6}
# A top that is not listed has long sleeves.
LONG_SLEEVE_PROBABILITIES = {"t-shirt": 0.08, "polo": 0.05, "shirt": 0.55, "dress": 0.15}
OPEN_FRONT_PROBABILITIES = {
    "shirt": 0.15, "hoodie": 0.2, "jacket": 0.5, "cardigan": 0.8, "coat": 0.35, "puffer": 0.2,
}  # fmt: skip
HOODED_TOPS = ("hoodie", "coat", "puffer")
DARK_COLOUR_WEIGHTS = {"black": 70, "navy": 15, "dark grey": 15}
VEST_COLOUR_WEIGHTS = {"yellow": 3, "orange": 2}


@dataclass(frozen=True)
class Item:
    """A garment, accessory or hair style. Colours are names from `materials`."""

    kind: str
    colour: str
    pattern: str = "plain"
    secondary_colour: str = "black"


@dataclass(frozen=True)
class Appearance:
    """One person's body and clothing."""

    body: Body
    skin_tone: float  # from 0, the lightest, to 1
    hair: Item
    top: Item
    sleeves: str  # "none", "short" or "long"
    undershirt: Item | None  # visible through an open top
    vest: Item | None  # high-visibility, over the top
    lower: Item | None  # None with a dress or a robe
    shoes: Item
    hat: Item | None
    scarf: Item | None
    bags: tuple[Item, ...]
    has_glasses: bool

    @property
    def has_visible_hair(self) -> bool:
        """Whether no hood or headscarf covers the hair."""
        return not self.hat or self.hat.kind not in ("hood", "headscarf")


# (top, trousers). People in one uniform are hard negatives: only body, hair, shoes and bags differ.
UNIFORMS = (
    (Item("shirt", "white"), Item("trousers", "black")),
    (Item("shirt", "light blue"), Item("trousers", "navy")),
    (Item("polo", "red"), Item("trousers", "black")),
    (Item("t-shirt", "teal"), Item("trousers", "teal")),
    (Item("jacket", "navy"), Item("trousers", "navy")),
    (Item("jacket", "orange"), Item("trousers", "orange")),
    (Item("coat", "white"), Item("trousers", "dark grey")),
)


def sample_appearance(rng: SeededRandom) -> Appearance:
    """Sample a body and an outfit from the weights in this module."""
    body, is_winter = rng.choice(load_bodies()), rng.sample_bernoulli(0.2)
    top, lower = _sample_outfit(rng, body, is_winter)
    sleeves = (
        "long" if rng.sample_bernoulli(LONG_SLEEVE_PROBABILITIES.get(top.kind, 1)) else "short"
    )
    if top.kind == "tank top" or (top.kind == "dress" and rng.sample_bernoulli(0.4)):
        sleeves = "none"
    is_open = rng.sample_bernoulli(OPEN_FRONT_PROBABILITIES.get(top.kind, 0))
    is_worker = lower is not None and not body.is_child and rng.sample_bernoulli(0.02)
    hair_style = rng.sample_weighted(
        FEMALE_HAIR_STYLE_WEIGHTS if body.is_female else HAIR_STYLE_WEIGHTS
    )
    shoe_weights = {
        "trainers": 5,
        "shoes": 3,
        "sandals": 3 * (sleeves != "long"),
        "boots": 3 * is_winter,
    }
    scarf = Item("scarf", rng.sample_weighted(BAG_COLOUR_WEIGHTS))
    bag_probabilities = {
        "backpack": 0.27,
        "shoulder bag": 0.25 if body.is_female else 0.12,
        "handbag": 0.12,
    }
    return Appearance(
        body=body,
        skin_tone=rng.triangular(0, 1, 0.25) if rng.sample_bernoulli(0.6) else rng.random(),
        hair=Item(hair_style, rng.sample_weighted(HAIR_COLOUR_WEIGHTS)),
        top=top,
        sleeves=sleeves,
        undershirt=Item("t-shirt", rng.sample_weighted(TOP_COLOUR_WEIGHTS)) if is_open else None,
        vest=Item("safety vest", rng.sample_weighted(VEST_COLOUR_WEIGHTS)) if is_worker else None,
        lower=lower,
        shoes=Item(rng.sample_weighted(shoe_weights), rng.sample_weighted(SHOE_COLOUR_WEIGHTS)),
        hat=_sample_hat(rng, body, top, is_winter, is_worker),
        scarf=scarf if is_winter and rng.sample_bernoulli(0.15) else None,
        bags=tuple(
            _sample_garment(rng, kind, BAG_COLOUR_WEIGHTS)
            for kind, probability in bag_probabilities.items()
            if rng.sample_bernoulli(probability)
        ),
        has_glasses=rng.sample_bernoulli(0.2),
    )


def _sample_outfit(rng: SeededRandom, body: Body, is_winter: bool) -> tuple[Item, Item | None]:
    if rng.sample_bernoulli(0.03):
        return rng.choice(UNIFORMS)
    if rng.sample_bernoulli(0.01):
        return Item("robe", rng.sample_weighted(SHOE_COLOUR_WEIGHTS)), None
    if is_winter:
        kind = rng.sample_weighted(
            FEMALE_WINTER_TOP_WEIGHTS if body.is_female else WINTER_TOP_WEIGHTS
        )
    else:
        kind = rng.sample_weighted(
            FEMALE_SUMMER_TOP_WEIGHTS if body.is_female else SUMMER_TOP_WEIGHTS
        )
    if is_winter and rng.sample_bernoulli(0.3):  # all-dark outfits are common in winter
        return Item(kind, rng.sample_weighted(DARK_COLOUR_WEIGHTS)), Item(
            "trousers", rng.sample_weighted(DARK_COLOUR_WEIGHTS)
        )
    top = _sample_garment(
        rng, kind, TOP_COLOUR_WEIGHTS, "plain" if kind in ("coat", "puffer") else None
    )
    return top, None if kind == "dress" else _sample_lower_garment(rng, body, is_winter)


def _sample_hat(
    rng: SeededRandom, body: Body, top: Item, is_winter: bool, is_worker: bool
) -> Item | None:
    covers_hair = body.is_female and (top.kind == "robe" or rng.sample_bernoulli(0.02))
    if is_worker and rng.sample_bernoulli(0.5):
        return Item("helmet", rng.choice(("white", "yellow", "blue")))
    if covers_hair:
        return Item("headscarf", rng.sample_weighted(BAG_COLOUR_WEIGHTS))
    if top.kind in HOODED_TOPS and rng.sample_bernoulli(0.15):
        return Item("hood", top.colour)
    kind = rng.sample_weighted({"beanie": 6 * is_winter, "cap": 3, "hat": 1})
    return (
        Item(kind, rng.sample_weighted(SHOE_COLOUR_WEIGHTS))
        if rng.sample_bernoulli(0.05 + 0.15 * is_winter)
        else None
    )


def _sample_garment(
    rng: SeededRandom, kind: str, colour_weights: dict[str, float], pattern: str | None = None
) -> Item:
    colour = rng.sample_weighted(colour_weights)
    secondary_colour = rng.sample_weighted(
        EQUAL_COLOUR_WEIGHTS | {"white": 14, "black": 10, "navy": 3, colour: 0}
    )
    return Item(kind, colour, pattern or rng.sample_weighted(TOP_PATTERN_WEIGHTS), secondary_colour)


def _sample_lower_garment(rng: SeededRandom, body: Body, is_winter: bool) -> Item:
    kind_weights = FEMALE_LOWER_WEIGHTS if body.is_female else LOWER_WEIGHTS
    kind = rng.sample_weighted(kind_weights | {"shorts": 0} if is_winter else kind_weights)
    if kind == "jeans" or (kind == "shorts" and rng.sample_bernoulli(0.25)):
        return Item(kind, rng.sample_weighted(JEANS_COLOUR_WEIGHTS))
    return _sample_garment(
        rng, kind, LOWER_COLOUR_WEIGHTS, rng.sample_weighted(LOWER_PATTERN_WEIGHTS)
    )
