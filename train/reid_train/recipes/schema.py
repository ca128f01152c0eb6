"""The schema of a recipe. Field names are TOML keys, and are stored in checkpoints."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from reid_sdk.preprocessing.modality import Modality

NonNegativeInt = Annotated[int, Meta(ge=0)]
PositiveInt = Annotated[int, Meta(ge=1)]
NonNegativeFloat = Annotated[float, Meta(ge=0)]
PositiveFloat = Annotated[float, Meta(gt=0)]
UnitFloat = Annotated[float, Meta(ge=0, le=1)]


class RecipeTable(Struct, frozen=True, forbid_unknown_fields=True):
    """A TOML table. An unknown key is an error."""


class BackboneRecipe(RecipeTable, frozen=True):
    """[network.backbone]"""

    name: str  # a timm model
    stem: tuple[str, ...]  # submodules that are copied for each stream
    trunk: tuple[str, ...]  # submodules that all streams share
    unstrided: tuple[str, ...]  # submodules whose stride is set to 1
    streams: Annotated[tuple[Modality, ...], Meta(min_length=1)]  # other modalities use the first
    channels: NonNegativeInt  # output channels of an added 1×1 convolution; 0 omits it


class HrmRecipe(RecipeTable, frozen=True):
    """[network.hrm]"""

    stages: NonNegativeInt  # 0 disables HRM
    prototypes: Annotated[int, Meta(ge=2)]
    hidden: PositiveInt
    temperature: PositiveFloat


class HeadRecipe(RecipeTable, frozen=True):
    """[network.head]"""

    stripes: PositiveInt
    dim: NonNegativeInt  # output size of a projection after pooling; 0 omits it


class SamRecipe(RecipeTable, frozen=True):
    """[network.sam]"""

    enabled: bool  # without SAM, a model takes no text
    hidden: PositiveInt
    needs_descriptions: bool = False  # require a description of every training identity


class TextRecipe(RecipeTable, frozen=True):
    """[network.text]"""

    source: str  # a Hugging Face model
    max_tokens: Annotated[int, Meta(ge=8)]
    kind: Literal["word-vectors", "full"]
    word_dim: PositiveInt = 48
    width: Annotated[int, Meta(ge=4, multiple_of=4)] = 128
    layers: PositiveInt = 2


class NetworkRecipe(RecipeTable, frozen=True):
    """[network]. `height` and `width` are the input size in pixels."""

    height: Annotated[int, Meta(ge=32)]
    width: Annotated[int, Meta(ge=16)]
    backbone: BackboneRecipe
    hrm: HrmRecipe
    head: HeadRecipe
    sam: SamRecipe
    text: TextRecipe


class LossRecipe(RecipeTable, frozen=True):
    """[losses]: the weight of each loss."""

    identity: NonNegativeFloat = 0
    triplet: NonNegativeFloat = 0
    prototype_diversity: NonNegativeFloat = 0
    centre_separation: NonNegativeFloat = 0
    fwic: NonNegativeFloat = 0
    contrastive: NonNegativeFloat = 0
    text: NonNegativeFloat = 0
    cross_classification: NonNegativeFloat = 0
    alignment: NonNegativeFloat = 0


class BatchRecipe(RecipeTable, frozen=True):
    """[batches]"""

    people: Annotated[int, Meta(ge=2)]
    views: dict[Modality, NonNegativeInt]  # images per identity
    text_dropout: UnitFloat
    generated_people: Annotated[int, Meta(ge=2)]  # identities, if the run has no data
    held_out: Annotated[float, Meta(ge=0, le=0.5)] = 0.1  # fraction for validation

    def __post_init__(self) -> None:
        if sum(self.views.values()) < 2 or not self.views.get("visible"):
            raise ValueError(f"views must total at least 2, including 1 visible, got {self.views}")

    @property
    def modalities(self) -> tuple[Modality, ...]:
        """The modalities that have at least one view."""
        return tuple(modality for modality, count in self.views.items() if count)


class ScheduleRecipe(RecipeTable, frozen=True):
    """[schedule]"""

    optimizer: Literal["adamw", "sgd"]
    length: PositiveInt
    unit: Literal["steps", "epochs"]
    learning_rate: PositiveFloat
    pretrained_rate: NonNegativeFloat  # multiplies `learning_rate` for pretrained layers
    weight_decay: NonNegativeFloat
    warm_up: UnitFloat  # fraction of the steps
    drops: tuple[UnitFloat, ...]  # milestones that divide the rate by 10; empty for cosine decay
    reports: PositiveInt  # number of validations


class Recipe(RecipeTable, frozen=True):
    """The top-level table."""

    method: Literal["gsc", "sketch"]
    seed: NonNegativeInt
    stored_as: Literal["float16", "float32"]
    network: NetworkRecipe
    losses: LossRecipe
    batches: BatchRecipe
    schedule: ScheduleRecipe
