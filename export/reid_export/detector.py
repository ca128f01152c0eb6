"""Export of a Hugging Face detection model of the DETR family as a person detector."""

import logging
import os
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from reid_export.model_directory import check_output_directory, write_model_directory
from reid_export.tracing import export_simplified
from reid_sdk.errors import ReidError
from reid_sdk.inference.manifest import DETECTOR_GRAPH, DETECTOR_METHOD, Manifest
from reid_sdk.inference.onnx_session import OnnxSession
from reid_train.generate.person import GeneratedPerson
from reid_train.utils.rng import SeededRandom

logger = logging.getLogger(__name__)

DEFAULT_SOURCE = "ustc-community/dfine-small-coco"
DEFAULT_INPUT_SIZE = 448, 800  # for a model that has no fixed size of its own
COMPARED_BOX_COUNT, TOLERANCE = (
    5,
    5e-3,
)  # the most confident boxes; in fractions of the frame, and confidence


class PersonDetector(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, model: Any, processor: Any, person: int) -> None:
        super().__init__()
        self.model, self.person = model, person
        scaling = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
        for name, value in zip(("mean", "std"), scaling, strict=True):
            self.register_buffer(name, 255.0 * torch.tensor(value))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Map uint8 (1, height, width, 3) to boxes, as fractions of the frame, and confidences."""
        outputs = self.model(((images.float() - self.mean) / self.std).permute(0, 3, 1, 2))
        has_background_class = outputs.logits.shape[-1] > self.model.config.num_labels
        scores = outputs.logits.softmax(-1) if has_background_class else outputs.logits.sigmoid()
        centres, sizes = outputs.pred_boxes.split(2, -1)
        return torch.cat([centres - sizes / 2, centres + sizes / 2], -1), scores[..., self.person]


def export_detector(
    out: Path, source: str = DEFAULT_SOURCE, size: tuple[int, int] | None = None
) -> Manifest:
    """Export a detector to a model directory.

    Args:
        out: The model directory to write.
        source: A model's name on Hugging Face, or its local directory.
        size: The input height and width in pixels. By default, the model's own.

    Returns:
        The manifest that was written.

    Raises:
        ReidError: `source` cannot be loaded or exported, or has no "person" class.
    """
    detector, native_size = _load_detector(source)
    height, width = size = size or native_size
    weights = sha256(str(size).encode())
    for value in detector.state_dict().values():
        weights.update(value.numpy().tobytes())
    check_output_directory(out, space := weights.hexdigest()[:16])

    image = GeneratedPerson("detector", 0).render_image(
        "visible", SeededRandom.from_path("detector")
    )
    images = np.array(image.convert("RGB").resize((width, height)))[None]
    try:
        graph = export_simplified(
            detector, (torch.from_numpy(images),), ["images"], ["boxes", "scores"]
        )
    except torch.onnx.OnnxExporterError:
        raise ReidError(f"detector {source}: torch cannot export it. Try another model.") from None
    _verify_detector(detector, content := graph.SerializeToString(), images[:, :, ::-1].copy())
    manifest = Manifest(
        method=DETECTOR_METHOD,
        space=space,
        height=height,
        width=width,
        dim=0,
        batch=1,
        modalities=(),
        max_tokens=None,
        precision="fp32",
        trained_on=(source,),
        licence=f"The terms of {source}",
    )
    return write_model_directory(out, manifest, {DETECTOR_GRAPH: content})


def _load_detector(source: str) -> tuple[PersonDetector, tuple[int, int]]:
    from transformers import AutoImageProcessor, AutoModelForObjectDetection, logging

    os.environ["TRANSFORMERS_DISABLE_TORCH_CHECK"] = "1"  # ONNX has no such assertions
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        model = AutoModelForObjectDetection.from_pretrained(
            source, use_safetensors=True, attn_implementation="eager"
        )
        processor = AutoImageProcessor.from_pretrained(source)
    except (OSError, ValueError) as error:
        raise ReidError(
            f"detector {source}: {str(error).splitlines()[0]} "
            "`source` must be a DETR-family model, such as facebook/detr-resnet-50."
        ) from None
    labels = {name.lower(): number for number, name in model.config.id2label.items()}
    if "person" not in labels:
        raise ReidError(f'detector {source}: has no class "person". Use one trained on COCO.')
    size = processor.size.get("height"), processor.size.get("width")
    detector = PersonDetector(model, processor, labels["person"]).eval()
    return detector, size if all(size) else DEFAULT_INPUT_SIZE


@torch.no_grad()
def _verify_detector(detector: PersonDetector, content: bytes, images: np.ndarray) -> None:
    """Proposals that tie may come in another order, so each is compared with its nearest."""
    actual, expected = (
        np.column_stack([boxes[0], scores[0]])
        for boxes, scores in (
            OnnxSession(content).run(["boxes", "scores"], {"images": images}),
            detector(torch.from_numpy(images)),
        )
    )
    most_confident = expected[np.argsort(-expected[:, -1])[:COMPARED_BOX_COUNT]]
    error = np.abs(most_confident[:, None] - actual).max(2).min(1).max()
    if not error < TOLERANCE:
        raise ReidError(f"{DETECTOR_GRAPH} differs from torch by {error:.4f}. Try another model.")
    logger.info("%s agrees with torch to %.6f.", DETECTOR_GRAPH, error)
