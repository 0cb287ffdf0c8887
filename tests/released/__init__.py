import shutil
from pathlib import Path


def unpack(folder, release="0.1.0"):
    """All that a release stored for a small study. `make_0_1.py` and `make_0_2.py` say what is in each archive."""
    shutil.unpack_archive(Path(__file__).with_name(f"{release}.zip"), folder)
    return folder
