"""reid-sdk import"""

from pathlib import Path
from typing import Annotated, Literal

import typer

ChannelValues = Annotated[
    tuple[float, float, float] | None,
    typer.Option(help="Per channel, from 0 to 255.", show_default="detected, or ImageNet's"),
]


def import_(
    graph: Annotated[Path, typer.Argument(metavar="F.onnx", help="A third-party ONNX graph.")],
    out: Annotated[Path, typer.Option(help="The model directory.")],
    size: Annotated[
        tuple[int, int] | None, typer.Option(metavar="HEIGHT WIDTH", show_default="the graph's")
    ] = None,
    mean: ChannelValues = None,
    std: ChannelValues = None,
    color: Annotated[
        Literal["rgb", "bgr"] | None,
        typer.Option(help="The graph's channel order.", show_default="detected, or rgb"),
    ] = None,
    output_name: Annotated[
        str | None, typer.Option(help="The output that is the embedding.", show_default="detected")
    ] = None,
) -> None:
    """Create a model directory from a third-party re-identification graph.

    \b
    reid-sdk import osnet_x0_25.onnx --out models/osnet
    reid-sdk import vit.onnx --mean 127.5 127.5 127.5 --std 127.5 127.5 127.5 --out models/vit
    """
    from reid_export.foreign import Preprocessing, import_graph

    import_graph(graph, out, Preprocessing(size, mean, std, color), output_name=output_name)
    print(out)
