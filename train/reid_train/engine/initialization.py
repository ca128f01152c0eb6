"""The initial weights of a new run: pretrained parts, or an earlier checkpoint."""

from msgspec.structs import replace

from reid_sdk.errors import ReidError
from reid_train.checkpoint import (
    INHERITED_LICENCE,
    NETWORK_PREFIX,
    OPEN_LICENCE,
    Checkpoint,
    Header,
)
from reid_train.data.subjects import IdentityDataset
from reid_train.networks.network import Network
from reid_train.networks.text import load_pretrained_text_encoder
from reid_train.recipes import Recipe
from reid_train.recipes.schema import NetworkRecipe
from reid_train.utils.rng import SeededRandom

MAX_EXAMPLE_TEXT_COUNT = 2000


def create_initial_checkpoint(
    recipe: Recipe, dataset: IdentityDataset, parent: Checkpoint | None, fingerprint: str
) -> Checkpoint:
    """Create the checkpoint of step 0, downloading pretrained weights that `parent` lacks.

    Args:
        recipe: The run's recipe.
        dataset: The training data. Without descriptions, the network has no text encoder.
        parent: A checkpoint to fine-tune.
        fingerprint: Identifies the run's inputs when it is resumed.

    Raises:
        ReidError: `parent` has another backbone or text encoder, or a download failed.
    """
    if parent:
        _check_compatibility(parent.header.recipe.network, recipe.network)
    weights = parent.select_tensors(NETWORK_PREFIX) if parent else {}
    trained_on = parent.header.trained_on if parent else (f"timm/{recipe.network.backbone.name}",)
    text_config = None
    if recipe.network.sam.enabled and dataset.described_count:
        text_config = parent.header.language if parent else None
        if not text_config:
            text_config, text_weights = load_pretrained_text_encoder(
                recipe.network.text, _sample_example_texts(dataset)
            )
            weights |= {f"text.body.{name}": value for name, value in text_weights.items()}
            trained_on += (recipe.network.text.source,)
    network = Network(recipe.network, text_config, pretrained=not parent)
    # A tensor that is absent from `weights`, or has another shape, keeps its random initialization.
    shapes = {name: value.shape for name, value in network.state_dict().items()}
    matching = {name: value for name, value in weights.items() if shapes.get(name) == value.shape}
    network.load_state_dict(matching, strict=False)

    is_open = dataset.is_generated and (not parent or parent.header.licence == OPEN_LICENCE)
    licence = OPEN_LICENCE if is_open else INHERITED_LICENCE
    header = Header(recipe, text_config, (*trained_on, dataset.name), licence, fingerprint)
    return Checkpoint(header, network.state_dict(prefix=NETWORK_PREFIX))


def _sample_example_texts(dataset: IdentityDataset) -> list[str]:
    rng = SeededRandom.from_path("examples")
    people = map(dataset.get_person, range(min(dataset.training_count, MAX_EXAMPLE_TEXT_COUNT)))
    return [text for person in people if (text := person.sample_description(rng))]


def _check_compatibility(parent: NetworkRecipe, child: NetworkRecipe) -> None:
    parent_backbone = replace(parent.backbone, streams=child.backbone.streams)
    for table, actual, expected in (
        ("network.backbone", parent_backbone, child.backbone),
        ("network.text", parent.text, child.text),
    ):
        if actual != expected:
            raise ReidError(f"`init` must have the recipe's [{table}], {expected}, got {actual}.")
