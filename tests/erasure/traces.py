"""Looking for somebody in bytes."""

import io
import zipfile

from streamclust.columns.texts import Texts


def spellings(*ids):
    """Each id as text, and as the hash that stands for it in a window."""
    return [each.encode() for each in ids] + [h.tobytes() for h in Texts.of(ids).hashes()]


def found_in(data, wanted):
    """Archives are not compressed, so their arrays lie open."""
    if zipfile.is_zipfile(io.BytesIO(data)):
        assert not any(each.compress_type for each in zipfile.ZipFile(io.BytesIO(data)).filelist)
    return {each for each in wanted if each in data}
