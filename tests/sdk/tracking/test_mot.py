import tracemalloc

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reid_sdk import ReidError
from reid_sdk.tracking.mot import TracksFile
from reid_sdk.video.frame import VideoFrame

CLEAN = "1,7,10.5,20,30,60,0.9,-1,-1,-1\n2,7,11,20,30,60,0.8,-1,-1,-1\n"
PERSON, OTHER = "1,7,10.5,20,30,60", "1,8,200,20,90,40"


@pytest.fixture(scope="module")
def parse_tracks(tmp_path_factory):
    path = tmp_path_factory.mktemp("mot") / "tracks.txt"

    def parse_tracks(text):
        path.write_bytes(text.encode())
        return TracksFile(path)

    return parse_tracks


def read_frame(tracks, frame_number=1):
    tracked = tracks.update_tracks(VideoFrame(frame_number, 0, None))
    return dict(zip(tracked.track_ids, tracked.boxes.tolist(), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        '"1","7","10,5","20","30","60"',
        "Gate camera, 5 January\n,,,,,\n# exported\n" + CLEAN + ",,,,,\n# end",
        "2.0,7.0,11,20,30,60\n1.0e0,7,10.5,20,30,60",
        "0,7,10.5,20,30,60\n1,7,11,20,30,60\n",
        "0,1,2,3,4,5\n" + PERSON,
        ",0,1,2,3,4,5\n0," + PERSON,
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n" + CLEAN.replace(",", ", "),
        "# frame,id,x1,y1,x2,y2\n1 7 10.5 20 40.5 80",
        "Frame;Track ID;x0;y0;x1;y1\n1;7;10,5;20;40,5;80",
        "frame,id,bbox_x1,bbox_y1,bbox_x2,bbox_y2\n1,7,10.5,20,40.5,80",
        "frame,id,xmin,xmax,ymin,ymax\n1,7,10.5,40.5,20,80",
        "frame,id,center_x,center_y,w,h\n1,7,25.5,50,30,60",
        "frame,id,top,left,height (px),width (px)\n1,7,20,10.5,60,30",
        ",frame,id,x,y,w,h\n50," + PERSON,
        "id,track_id,frame,x,y,w,h\n99,7,1,10.5,20,30,60",
        "frame,id,class,x,y,w,h\n1,7,0,10.5,20,30,60",
        f"frame,id,x,y,w,h\n{PERSON}\nframe,id,x,y,w,h\n2,7,11,20,30,60",
    ],
)
def test_layouts_and_headers_give_the_same_box(parse_tracks, text):
    assert read_frame(parse_tracks(text)) == {7: [10.5, 20, 40.5, 80]}


@pytest.mark.parametrize(
    "text",
    [
        f"{PERSON},1\n{OTHER},0",
        f"{PERSON},0",
        f"{PERSON},1,1,0.9\n{OTHER},1,3,1.0",
        f"{PERSON},1,1,0.9\n{OTHER},1,1,0.1",
        f"{PERSON},0.9,0,0\n{OTHER},0.8,2,1",
        f"{PERSON},1,4.5,3.25,0\n2,7,11,20,30,60,1,5,3,0",
        f"frame,id,x,y,w,h,class\n{PERSON},0\n{OTHER},2",
        f"frame,id,x,y,w,h,cls,label\n{PERSON},5,Person\n{OTHER},0,car",
        f"frame,id,x,y,w,h,visibility\n{PERSON},80\n{OTHER},10",
        f"frame,id,x,y,w,h,lost\n{PERSON},False\n{OTHER},True",
    ],
)
def test_only_visible_people_are_kept(parse_tracks, text):
    assert list(read_frame(parse_tracks(text))) == [7]


def test_labels_file_names_the_person_class(tmp_path, caplog):
    (tmp_path / "labels.txt").write_text("car\nperson\n")
    (path := tmp_path / "gt.txt").write_text(f"{PERSON},1,2,1.0\n{OTHER},1,1,1.0")
    assert list(read_frame(TracksFile(path))) == [7]
    assert "Left out: 1" in caplog.text


@pytest.mark.parametrize("track_ids", [(2**63 + 1, 2**63 + 2), ("a-1", "b-1")])
def test_64_bit_and_string_ids_stay_distinct(parse_tracks, track_ids):
    tracks = parse_tracks("".join(f"1,{track_id},10,20,30,60\n" for track_id in track_ids))
    assert tuple(read_frame(tracks)) == track_ids


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no boxes"),
        (CLEAN + "3,7,11,20", "line 3"),
        (CLEAN + "3,7,nan,20,30,60", "line 3"),
        (CLEAN + "3,7.5,11,20,30,60", "line 3"),
        (CLEAN + "3,7,11,20,-30,60", "line 3"),
        ("1,7,11\n" + CLEAN, "line 1"),
        ("frame,x,y,w,h,conf\n" + PERSON, "no column named id"),
        ("Bild,Nummer,links,oben,rechts,unten\n" + PERSON, "no column named frame"),
        ("1;7;1,010;20.5;30;60", "thousands"),
        (CLEAN.replace(",7,", ",-1,"), "detections"),
        ("1,7,0.1,0.2,0.3,0.6", "normalized"),
        (CLEAN + CLEAN, "frame 1 has id 7 twice"),
        (f"{PERSON},0\n{OTHER},2", "column 7"),
        (f"frame,id,x,y,w,h,class\n{PERSON},1\n{OTHER},2", "classes"),
        (f"frame,id,x,y,w,h,class\n{OTHER},car", "classes"),
    ],
)
def test_malformed_or_ambiguous_file_is_refused(parse_tracks, text, cause):
    with pytest.raises(ReidError, match=cause):
        parse_tracks(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,7,400,100,440,220", "x2, y2"),
        ("1,7,100,30,140,150", "x2, y2"),
        ("1,7,10,100,50,220\n2,7,60,100,100,220", "x2, y2"),
        ("1,7,900,100,40,120\n2,7,630,100,40,120\n3,7,9,100,40,120", "outside the 640×360"),
        ("frame,id,x,y,w,h\n1,7,500,200,540,320", "outside the 640×360"),
    ],
)
def test_boxes_that_do_not_fit_the_frame_are_refused(parse_tracks, text, cause):
    with pytest.raises(ReidError, match=cause):
        parse_tracks(text).check_frame_size((640, 360))


@pytest.mark.parametrize("text", [CLEAN, "1,7,-10,-12,140,400", "1,7,5,5,100,300\n2,7,40,5,90,300"])
def test_boxes_near_the_origin_are_not_taken_for_corners(parse_tracks, text):
    tracks = parse_tracks(text)
    tracks.check_frame_size((640, 360))
    assert list(read_frame(tracks)) == [7]


def test_peak_memory_is_a_small_multiple_of_the_file_size(tmp_path):
    lines = (
        f"{row // 20},{row % 20},100.5,120.25,60.5,180.75,0.9,-1,-1,-1\n" for row in range(20_000)
    )
    (path := tmp_path / "tracks.txt").write_text("".join(lines))
    tracemalloc.start()
    TracksFile(path)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 5 * path.stat().st_size


ROWS = st.dictionaries(
    st.tuples(st.integers(1, 4), st.integers(0, 2**64 - 2)),
    st.tuples(*2 * [st.integers(-99, 999)], *2 * [st.integers(2, 999)]),
    min_size=1,
)


@given(ROWS, st.permutations(range(6)), st.sampled_from(",;\t "))
def test_any_column_order_is_read_exactly(parse_tracks, rows, column_order, delimiter):
    lines = [("frame", "id", "x", "y", "w", "h"), *((*key, *box) for key, box in rows.items())]
    tracks = parse_tracks(
        "\n".join(delimiter.join(str(line[index]) for index in column_order) for line in lines)
    )
    for (frame_number, track_id), (left, top, width, height) in rows.items():
        assert read_frame(tracks, frame_number)[track_id] == [left, top, left + width, top + height]


FIELDS = st.integers(-2, 99).map(str) | st.floats().map(str) | st.text(max_size=2)


@given(st.lists(st.lists(FIELDS, min_size=5, max_size=9).map(",".join), max_size=4))
@example(CLEAN.splitlines())
def test_any_text_gives_valid_boxes_or_an_error(parse_tracks, lines):
    try:
        tracks = parse_tracks("\n".join(lines))
    except ReidError:
        assert lines != CLEAN.splitlines()
        return
    boxes = read_frame(tracks, tracks.last_frame).values()
    assert boxes
    assert all(right >= left and bottom >= top for left, top, right, bottom in boxes)
