"""Models that version 0.1.1 wrote decode to the bytes that it decoded them to.

released/SCHEME is its `quantize --scheme SCHEME` of one small folder, with `--block-size 16x32` for
fp8 and hif8. The digests are of the weight after its `dequantize --dtype f32`.
"""

import hashlib
import shutil
from pathlib import Path

import pytest
from support import UP, read, succeed

DIGESTS = {
    "fp8": "e0dd0ded12610f0ca697e933d0102270",
    "hif8": "ecf37cb5b626abc8ec7cf7b9c9124157",
    "mxfp8": "0680c9c5a226d5c372b3e2676a520c37",
    "mxfp4": "e9825f127afe86352313034b87d84074",
    "int8": "dc11e47478639621ce886f18d7b0ab8c",
}


@pytest.mark.parametrize("scheme", DIGESTS)
def test_a_folder_and_its_file_alone(scheme):
    folder = Path(__file__).with_name("released") / scheme
    shutil.copy(folder / "model.safetensors", "alone")
    for source in (folder, "alone"):
        out = f"{Path(source).name}-decoded"
        succeed("dequantize", source, out, "--dtype", "f32")
        assert hashlib.sha256(read(out)[UP].data).hexdigest()[:32] == DIGESTS[scheme]
