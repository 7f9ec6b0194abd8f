import pytest

from runner.devices.inventory import Gpu
from runner.devices.support import require_support
from runner.errors import NotReadyError
from tests.support.nvidia import uuid


@pytest.mark.parametrize(
    ("gpu", "message"),
    [
        (Gpu(0, uuid(0), "Tesla K80", "470.256.02"), r"(?s)too old.*CUDA 11"),
        (Gpu(0, uuid(0), "Tesla M60", "535.1", 5.2), r"too old"),
        (Gpu(0, uuid(0), "Tesla T4", "515.105.01", 7.5), r"(?s)needs 525\.60\.13.*2\.14"),
    ],
)
def test_what_the_image_cannot_serve_is_told_what_would_work(gpu, message):
    with pytest.raises(NotReadyError, match=message):
        require_support(gpu)
