"""Files of torch.save, as other zip writers would pack them."""

import io
import zipfile
from unittest import mock


def repack(archive, *, zip64=False, compression=zipfile.ZIP_STORED, replace=None):
    """`replace` gives new content by an entry's name within the archive's one folder."""
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source:
        entries = {name: source.read(name) for name in source.namelist()}
    # Every size and offset then goes where those of a file over 4 GiB go.
    limit = 0 if zip64 else zipfile.ZIP64_LIMIT
    with (
        mock.patch.object(zipfile, "ZIP64_LIMIT", limit),
        zipfile.ZipFile(packed, "w", compression) as target,
    ):
        for name, content in entries.items():
            target.writestr(name, (replace or {}).get(name.partition("/")[2], content))
    return packed.getvalue()
