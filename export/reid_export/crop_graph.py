"""The graph that crops and resizes on a device. `python -m reid_export.crop_graph` rewrites it."""

import onnx

from reid_sdk.inference.device_crop import CROP_GRAPH_PATH

# A horizontal and a vertical weighted sum, each rounded as Pillow does, then a colour transform.
# The offsets carry the frame's strides and pixel format, so one graph serves every layout and size.
CROP_GRAPH_TEXT = """
<ir_version: 9, opset_import: ["" : 18]>
crop (
    uint8[frame_size] frame,
    int32[row_taps, batch, height, 1, 3] row_offsets,
    int32[column_taps, 1, batch, 1, width, 3] column_offsets,
    float[row_taps, batch, height, 1, 1] row_weights,
    float[column_taps, 1, batch, 1, width, 1] column_weights,
    float[3, 3] color_matrix,
    float[3] color_offset
) => (uint8[batch, height, width, 3] images)
<int64[1] tap_axis = {0}, float half = {0.5}, float black = {0}, float white = {255}>
{
    offsets = Add(row_offsets, column_offsets)
    bytes = Gather(frame, offsets)
    samples = Cast<to = 1>(bytes)
    column_terms = Mul(samples, column_weights)
    column_sums = ReduceSum<keepdims = 0>(column_terms, tap_axis)
    biased_column_sums = Add(column_sums, half)
    rows = Floor(biased_column_sums)
    row_terms = Mul(rows, row_weights)
    row_sums = ReduceSum<keepdims = 0>(row_terms, tap_axis)
    biased_row_sums = Add(row_sums, half)
    resized = Floor(biased_row_sums)
    mixed = MatMul(resized, color_matrix)
    shifted = Add(mixed, color_offset)
    clipped = Clip(shifted, black, white)
    images = Cast<to = 2>(clipped)
}
"""


def build_crop_graph() -> onnx.ModelProto:
    """Return the graph that `reid_sdk.inference.device_crop` runs."""
    model = onnx.parser.parse_model(CROP_GRAPH_TEXT)
    onnx.checker.check_model(model, full_check=True)
    return model


if __name__ == "__main__":
    onnx.save(build_crop_graph(), CROP_GRAPH_PATH)
