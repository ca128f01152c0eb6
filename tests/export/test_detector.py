import pytest
from PIL import Image

from reid_export.detector import export_detector
from reid_sdk import Model, ReidError
from reid_sdk.detector import Detector


def test_detector_returns_boxes_in_frame_pixels(detector, person_cutouts):
    frame = Image.new("RGB", (480, 272), "#9a8f78")
    frame.paste(person_cutouts[0], (300, 40), person_cutouts[0])
    boxes, scores = Detector(detector).detect(frame)
    left, top, right, bottom = person_cutouts[0].getbbox()
    expected = [300 + left, 40 + top, 300 + right, 40 + bottom]
    assert boxes[scores.argmax()].tolist() == pytest.approx(expected, abs=20)
    with pytest.raises(ReidError, match="is a detector"):
        Model(detector)
    with pytest.raises(ReidError, match="not a detector"):
        Detector("gsc")


def test_default_detector_architecture_exports(tmp_path):
    """With random weights, whose proposals tie; so it is small enough to keep all 84."""
    import torch
    from transformers import DFineConfig, DFineForObjectDetection, RTDetrImageProcessor

    torch.manual_seed(0)
    backbone = {"model_type": "hgnet_v2", "out_indices": [2, 3, 4]}
    backbone |= {"stage_num_blocks": [1] * 4, "stage_numb_of_layers": [1] * 4}
    config = DFineConfig(
        backbone_config=backbone,
        depth_mult=0.34,
        decoder_layers=2,
        num_queries=84,
        id2label={0: "person"},
    )
    DFineForObjectDetection(config).save_pretrained(tmp_path / "source")
    RTDetrImageProcessor(size={"height": 64, "width": 64}).save_pretrained(tmp_path / "source")
    manifest = export_detector(tmp_path / "out", str(tmp_path / "source"))
    assert (manifest.height, manifest.width, [*manifest.files]) == (64, 64, ["detector.onnx"])
