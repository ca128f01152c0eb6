"""Running a model directory without reid-sdk, as a reference for a port to another language.

python bare_runtime.py DIRECTORY PHOTO TEXT
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image
from tokenizers import Tokenizer

VISIBLE = 0
directory, photo, text = Path(sys.argv[1]), Image.open(sys.argv[2]).convert("RGB"), sys.argv[3]
manifest = json.loads((directory / "manifest.json").read_text())


def run_graph(graph: str, **inputs: np.ndarray) -> list[np.ndarray]:
    session = onnxruntime.InferenceSession(directory / graph, providers=["CPUExecutionProvider"])
    return session.run(None, inputs)


width, height = manifest["width"], manifest["height"]
if photo.height <= height:
    photo = photo.resize((width, height), Image.Resampling.BILINEAR)
else:
    photo = photo.resize((2 * width, 2 * height), Image.Resampling.NEAREST).reduce(2)
image_embedding, feature_map, parts = run_graph(
    "image.onnx", images=np.asarray(photo)[None], modalities=np.array([VISIBLE], np.int64)
)

settings = json.loads((directory / "tokenizer.json").read_bytes()) | {"padding": None}
tokenizer = Tokenizer.from_str(json.dumps(settings))
if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
    tokenizer = tokenizer.compile()
ids = np.array([tokenizer.encode(text).ids], np.int64)
(text_embedding,) = run_graph("text.onnx", ids=ids, mask=np.ones_like(ids))
(fused_embedding,) = run_graph(
    "fuse.onnx", feature_map=feature_map, parts=parts, text=text_embedding
)

print(
    json.dumps(
        {
            "image": image_embedding[0].tolist(),
            "text": text_embedding[0].tolist(),
            "fused": fused_embedding[0].tolist(),
        }
    )
)
