"""An OpenCV loop that records a tracker's boxes in a gallery.

python feed_tracker.py VIDEO GALLERY DETECTOR

Any detector and tracker can replace these two: the recorder needs only boxes and track ids.
"""

import sys
from datetime import UTC, datetime, timedelta

import cv2
from supervision import Detections
from trackers import ByteTrackTracker

from reid_sdk import Gallery, Model, Recorder
from reid_sdk.detector import Detector

video_path, gallery_location, detector_directory = sys.argv[1:]
capture, detector = cv2.VideoCapture(video_path), Detector(detector_directory)
tracker = ByteTrackTracker(frame_rate=capture.get(cv2.CAP_PROP_FPS))
start_time = datetime.now(UTC)

with Gallery.open(gallery_location, Model()) as gallery:
    with Recorder(gallery, camera="gate") as recorder:
        while (frame := capture.read()[1]) is not None:
            boxes, confidences = detector.detect(frame, color="bgr")
            tracked = tracker.update(Detections(boxes, confidence=confidences))
            time = start_time + timedelta(milliseconds=capture.get(cv2.CAP_PROP_POS_MSEC))
            recorder.update(frame, tracked.xyxy, tracked.tracker_id, time, color="bgr")
    print(gallery.cameras()["gate"].tracks, "tracks")
