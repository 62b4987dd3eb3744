import json
import struct

import pytest

from trtcompat.engine_header import EngineHeader, read_engine_header
from trtcompat.releases import Flavor, Release


def header(magic=b"ftrt", size=4096, version=(10, 3, 0, 26)):
    return struct.pack("<4s4xQQ4B", magic, 2, size, *version)


@pytest.mark.parametrize(
    ("magic", "version", "release"),
    [
        (b"ftrt", (10, 3, 0, 26), Release(Flavor.FULL, "10.3.0.26")),
        (b"vtrt", (1, 6, 1, 120), Release(Flavor.RTX, "1.6.1.120")),
    ],
)
def test_release_and_size(magic, version, release):
    read = read_engine_header(header(magic, 5000, version))
    assert (read.release, read.size) == (release, 5000)
    assert read.is_truncated(4999)
    assert not read.is_truncated(5000)


def test_engines_before_8_6_have_no_release():
    read = read_engine_header(struct.pack("<4s4xI", b"ptrt", 232))
    assert read == EngineHeader(Flavor.FULL, serialization_version=232)
    assert not read.is_truncated(12)


def test_metadata_in_front_is_skipped_and_counted_in_the_size():
    metadata = json.dumps({"names": {"0": "cat"}}).encode()
    read = read_engine_header(struct.pack("<I", len(metadata)) + metadata + header())
    assert (read.version, read.size) == ("10.3.0.26", 4 + len(metadata) + 4096)


def test_a_header_cut_short_is_a_truncated_engine():
    assert read_engine_header(header()[:20]).is_truncated(20)


@pytest.mark.parametrize(
    "head", [b"", b"ftr", b"\x08\x09\x12\x07pytorch", b"ftrt is a word " * 4, b"\xff\xff\xff\xff{}"]
)
def test_other_files_are_not_engines(head):
    assert read_engine_header(head) is None
