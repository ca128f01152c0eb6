"""Request and response bodies. Class and type alias names are the OpenAPI schema names.

An image is always its file's bytes, never a path or a URL.
"""

from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Base64Bytes, BaseModel, BeforeValidator, Field, TypeAdapter

from reid_sdk.preprocessing.modality import ModalityOrAuto
from reid_sdk.preprocessing.tokenizer import MAX_CHARACTERS
from reid_sdk.retrieval.results import Coverage, Match
from reid_sdk.utils.validation import MAX_NAME_LENGTH

MAX_CROPS = 256
MAX_QUERY_IMAGES = 16
MAX_MATCHES = 200
MAX_IDS = 10_000


def _parse_decimal_track_id(value: Any) -> Any:
    """Treat "12" as 12, which lets JavaScript send 64-bit ids. "012" stays a string."""
    is_decimal = isinstance(value, str) and value.isdecimal() and len(value) <= 20
    return int(value) if is_decimal and str(int(value)) == value and int(value) < 2**64 else value


type Files = Annotated[
    list[Base64Bytes], Field(max_length=MAX_CROPS, description="Image files, each in base64.")
]
type Box = Annotated[
    list[float], Field(min_length=4, max_length=4, description="x1, y1, x2, y2 in pixels.")
]
type Boxes = Annotated[
    list[Box] | None,
    Field(max_length=MAX_CROPS, description="Bounding boxes in the only image, which is a frame."),
]
type Number = Annotated[int, Field(ge=0, lt=2**63)]
type Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
type Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]
type TrackId = Annotated[
    Annotated[int, Field(ge=0, lt=2**64)] | Name, BeforeValidator(_parse_decimal_track_id)
]

# In an idempotency key, every spelling of an integer track id ("007", "7.0") is that integer.
KEY_TRACK_ADAPTER: TypeAdapter[Any] = TypeAdapter(
    Annotated[int | list[int | None] | Any, Field(union_mode="left_to_right")]
)


class RequestBody(BaseModel, extra="forbid"):
    pass


class Embed(RequestBody):
    images: Files = []
    boxes: Boxes = None
    text: Text | None = None
    modality: ModalityOrAuto = "auto"


class Add(RequestBody):
    """A request that is identical to an earlier one returns the same ids and stores nothing."""

    images: Files
    boxes: Boxes = None
    camera: Name | None = None
    time: AwareDatetime | Annotated[list[AwareDatetime], Field(max_length=MAX_CROPS)] | None = None
    track: TrackId | Annotated[list[TrackId | None], Field(max_length=MAX_CROPS)] | None = None
    source: Annotated[Name | None, Field(description="Identifies one run of a tracker.")] = None
    modality: Literal["auto", "visible", "infrared", "black-hot"] = "auto"
    key: Annotated[Name | None, Field(description="Distinguishes identical requests.")] = None

    def compute_idempotency_key(self) -> str:
        """Hash the request. Galleries store the result: if it changes, erased crops can return."""
        fields = {
            "boxes": self.boxes,
            "camera": self.camera,
            "time": self.time,
            "track": KEY_TRACK_ADAPTER.validate_python(self.track),
            "source": self.source,
            "modality": self.modality,
        }
        return sha256(ascii((fields, self.key, hash_images(self.images))).encode()).hexdigest()


class Search(RequestBody):
    """`images` and the stored crops in `like` must all show the same person."""

    images: Annotated[list[Base64Bytes], Field(max_length=MAX_QUERY_IMAGES)] = []
    boxes: Annotated[
        list[Box] | None, Field(max_length=MAX_QUERY_IMAGES, description="One box for each image.")
    ] = None
    text: Text | None = None
    like: Annotated[list[Number], Field(max_length=MAX_QUERY_IMAGES)] = []
    top: Annotated[int, Field(ge=1, le=MAX_MATCHES)] = 10
    camera: Name | Annotated[list[Name], Field(max_length=MAX_IDS)] | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    modality: ModalityOrAuto = "auto"


class Forget(RequestBody):
    """Either `ids`, optionally with their whole `tracks`, or every crop from `before` a time."""

    ids: Annotated[list[Number], Field(max_length=MAX_IDS)] = []
    tracks: bool = False
    before: AwareDatetime | None = None
    dry_run: bool = False


@dataclass
class Vectors:
    space: str
    vectors: list[list[float]]


@dataclass
class Added:
    ids: list[int]


@dataclass
class Found:
    """Candidate matches for a person to verify, highest score first."""

    model: str
    modality: str
    coverage: Coverage
    threshold: float | None
    untimed_count: int
    matches: list[Match]


@dataclass
class Erased:
    crops: int


@dataclass
class Camera:
    camera: str | None
    crops: int
    tracks: int
    first: datetime | None
    last: datetime | None


@dataclass
class Health:
    status: Literal["ok", "failing"]


@dataclass
class Fault:
    detail: str


def hash_images(images: list[bytes]) -> list[str]:
    """Return the SHA-256 of each image file, in hexadecimal."""
    return [sha256(image).hexdigest() for image in images]
