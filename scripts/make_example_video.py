"""Renders examples/video/: four generated people cross a room. The third is in query.png."""

from itertools import count, islice

import av
from make_examples import EXAMPLES_DIRECTORY, is_target
from PIL import Image

from reid_train.generate.cameras import compute_palette
from reid_train.generate.person import GeneratedPerson
from reid_train.generate.rendering import render_figure
from reid_train.utils.rng import SeededRandom

FRAME_RATE, FRAMES_PER_PERSON, VISIBLE_FRAME_COUNT = 10, 50, 40
FRAME_SIZE, BOX_SIZE, BOX_TOP = (480, 272), (96, 192), 50


def render_cutout(person: GeneratedPerson, track_id: int) -> Image.Image:
    """Return the first view that the crop's edges do not truncate."""
    rng = SeededRandom.from_path("example video", track_id)
    palette = compute_palette(person.figure.materials, "colour", rng)
    while True:
        cutout = render_figure(person.figure, palette, "walking", rng, 1)
        left, top, right, bottom = cutout.getbbox()
        if min(left, top, cutout.width - right, cutout.height - bottom) > 0:
            return cutout.resize(BOX_SIZE)


def main() -> None:
    candidates = (GeneratedPerson("examples", index) for index in count())
    target = next(person for person in candidates if is_target(person.appearance))
    people = list(islice((person for person in candidates if not is_target(person.appearance)), 3))
    people.insert(2, target)
    background = Image.new("RGB", FRAME_SIZE, "#b5ab96")
    background.paste("#6f7f78", (0, 200, *FRAME_SIZE))
    (directory := EXAMPLES_DIRECTORY / "video").mkdir(exist_ok=True)
    rows, frame_numbers = ["frame,id,left,top,width,height"], count(1)
    with av.open(directory / "gate.mp4", "w") as container:
        stream = container.add_stream("libx264", FRAME_RATE, {"g": "25", "crf": "24"})
        stream.codec_context.width, stream.codec_context.height = FRAME_SIZE
        for track_id, person in enumerate(people, 1):
            cutout = render_cutout(person, track_id)
            for step, frame_number in zip(range(FRAMES_PER_PERSON), frame_numbers, strict=False):
                frame, left = background.copy(), 20 + 8 * step
                if step < VISIBLE_FRAME_COUNT:
                    frame.paste(cutout, (left, BOX_TOP), cutout)
                    rows.append(
                        ",".join(map(str, (frame_number, track_id, left, BOX_TOP, *BOX_SIZE)))
                    )
                container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    (directory / "gate.txt").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main()
