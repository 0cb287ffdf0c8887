import shutil
from pathlib import Path


def unpack(folder):
    """All that release 0.1.0 stored for one small study. `make.py` says what is in it."""
    shutil.unpack_archive(Path(__file__).with_name("0.1.0.zip"), folder)
    return folder
