"""Renders examples/: three queries for one generated man, and a gallery of twelve people."""

from itertools import count, islice
from pathlib import Path

from reid_train.generate.appearance import Appearance
from reid_train.generate.person import GeneratedPerson
from reid_train.utils.rng import SeededRandom

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
PERSON_COUNT, VIEW_COUNT = 12, 3
# The modality of each query, and a view index that shows the whole body.
QUERIES = {"query": ("visible", 14), "infrared": ("infrared", 8), "sketch": ("sketch", 4)}


def is_target(appearance: Appearance) -> bool:
    """Return whether this is a man in a black jacket and blue jeans."""
    return (
        not (appearance.body.is_female or appearance.body.is_child)
        and (appearance.top.kind, appearance.top.colour, appearance.top.pattern)
        == ("jacket", "black", "plain")
        and appearance.lower is not None
        and (appearance.lower.kind, appearance.lower.colour) == ("jeans", "denim")
    )


def main() -> None:
    people = (GeneratedPerson("examples", index) for index in count())
    target = next(person for person in people if is_target(person.appearance))
    distractors = (person for person in people if not is_target(person.appearance))
    (EXAMPLES_DIRECTORY / "gallery").mkdir(parents=True, exist_ok=True)
    for index, person in enumerate([target, *islice(distractors, PERSON_COUNT - 1)]):
        for view in range(VIEW_COUNT):
            image = person.render_image("visible", SeededRandom.from_path("examples", index, view))
            image.save(EXAMPLES_DIRECTORY / f"gallery/person{index:02}-{view}.jpg", quality=92)
    for name, (modality, view) in QUERIES.items():
        target.render_image(modality, SeededRandom.from_path("examples", name, view)).save(
            EXAMPLES_DIRECTORY / f"{name}.png"
        )


if __name__ == "__main__":
    main()
