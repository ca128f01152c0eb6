import pytest
from hypothesis import given
from hypothesis import strategies as st

from reid_sdk import ReidError
from reid_sdk.datasets.parsers import read_image_list, read_person_ids


@pytest.fixture(scope="module")
def write_list(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lists")
    for name in "a b.bmp", "c.tif":
        (directory / name).touch()

    def write_content(content):
        (file := directory / "list.txt").write_bytes(content)
        return file

    return write_content


@given(
    ids=st.lists(st.integers(0, 10**6), min_size=1),
    header=st.sampled_from(["", "\ufeff", "id\n", '"People of trial 1"\r\n\r\n', "# 1, 2\n"]),
    template=st.sampled_from(["{}", "{:04}", "{}.0", '"{}"', " {} "]),
    separator=st.sampled_from([",", ";", "\t", " ", "\n", "\r\n", "\r", "\n\n"]),
)
def test_person_ids_are_read_in_any_notation(write_list, ids, header, template, separator):
    content = header + separator.join(map(template.format, ids))
    assert read_person_ids(write_list(content.encode())) == sorted(set(ids))


def test_person_ids_allow_wrapped_lines_and_trailing_comments(write_list):
    assert read_person_ids(write_list(b"7, 12  # trial 1\n30")) == [7, 12, 30]


@pytest.mark.parametrize(
    ("content", "pattern"),
    [
        (b"", "at least one"),
        (b"7\n1O\n12", "line 2.*'1O'"),
        (b"test: 1, 2\n3", "line 1.*'test:'"),
        (b"7\n#N/A\n12", "line 2"),
        (b"1-20", "'1-20'"),
        (b"1.5", "'1.5'"),
        (b"row,id\n0,7\n1,12", "rows and columns"),
        ("12,345".encode("utf-16"), "UTF-8"),
    ],
)
def test_ambiguous_person_ids_are_rejected(write_list, content, pattern):
    with pytest.raises(ReidError, match=pattern):
        read_person_ids(write_list(content))


@pytest.mark.parametrize(
    "content",
    [
        b"a b.bmp 0\nc.tif 1",
        b'\xef\xbb\xbfpath,label\r\n\r\n "a b.bmp", 0\r\n,\r\nc.tif;1\r\n',
        b"a b.bmp\r.\\c.tif\ra b.bmp",
    ],
)
def test_image_list_is_read_in_any_notation(write_list, content):
    file = write_list(content)
    assert read_image_list(file, file.parent) == [file.parent / "a b.bmp", file.parent / "c.tif"]


@pytest.mark.parametrize(
    ("content", "pattern"),
    [
        (b"path label", "must list"),
        (b"c.tif 0\na b.b", "line 2"),
        (b"x/y.raw 0\nc.tif 0", "line 1"),
    ],
)
def test_line_without_image_path_is_rejected(write_list, content, pattern):
    file = write_list(content)
    with pytest.raises(ReidError, match=pattern):
        read_image_list(file, file.parent)
