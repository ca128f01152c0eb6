"""Raise an alarm when a track matches a photo. A directory of crops replaces the camera here.

reid-sdk gallery calibrate GALLERY
python watch_list.py GALLERY PHOTO CROPS
"""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from PIL import Image

from reid_sdk import Alarm, Gallery, Model, Recorder, WatchList


def print_alarm(alarm: Alarm) -> None:
    print(f"Check {alarm.camera}, track {alarm.track}: it may be the {alarm.name}.")


gallery_location, photo_path, crops_directory = sys.argv[1:]

with Gallery.open(gallery_location, Model()) as gallery:
    watch_list = WatchList(gallery, print_alarm, tracks_a_day=500, false_alarms_a_day=1)
    watch_list.add("missing visitor", photo_path)
    with Recorder(gallery, camera="gate", watch=watch_list) as recorder:
        for track_id, path in enumerate(sorted(Path(crops_directory).glob("*.jpg"))):
            frame, time = Image.open(path), datetime.now(UTC) + timedelta(seconds=track_id)
            recorder.update(frame, [[0, 0, *frame.size]], [track_id], time)
