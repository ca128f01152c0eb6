"""Time to index a video with its tracks, compared with decoding it; in process and as a command.

python benchmarks/video.py VIDEO TRACKS
"""

import argparse
import subprocess
import sys
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from measurement import time_candidates

from reid_sdk import Gallery, Model
from reid_sdk.indexing import index

DECODE_PROGRAM = """
import av
with av.open({video!r}) as container:
    container.streams.video[0].codec_context.thread_type = {thread_type!r}
    for frame in container.decode(video=0):
        pass
"""
REPEAT_COUNT = 3


def run_python(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video")
    parser.add_argument("tracks")
    args = parser.parse_args()

    model = Model("gsc", "cpu")
    programs = [
        DECODE_PROGRAM.format(video=args.video, thread_type=thread_type)
        for thread_type in ("SLICE", "AUTO")
    ]
    with TemporaryDirectory() as directory:
        gallery_paths = (Path(directory, f"{number}.db") for number in count())

        def index_in_process(_: object) -> None:
            with Gallery.open(next(gallery_paths), model) as gallery:
                index(args.video, gallery, tracks=args.tracks)

        def index_by_command(_: object) -> None:
            arguments = args.video, next(gallery_paths), "--tracks", args.tracks
            run_python("-m", "reid_cli", "index", *arguments)

        for name, index_video, run_program in (
            ("in process", index_in_process, exec),
            ("command", index_by_command, partial(run_python, "-c")),
        ):
            decoders = [lambda _, code=code, run=run_program: run(code) for code in programs]
            index_ms, decode_ms, threaded_ms = time_candidates(
                [index_video, *decoders], range(REPEAT_COUNT)
            )
            print(
                f"{name}: {index_ms:.0f} ms; decoding: {decode_ms:.0f} ms "
                f"({index_ms / decode_ms:.2f}×), "
                f"with frame threads {threaded_ms:.0f} ms ({index_ms / threaded_ms:.2f}×)"
            )


if __name__ == "__main__":
    main()
