"""Active learning for named entity recognition inside Label Studio.

`load`, and the two methods of what it returns, are the whole public Python interface.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from nextspan.runtime import set_numba_cache

if TYPE_CHECKING:
    from nextspan.api import ExportedTagger

__all__ = ["load"]
__version__ = "0.1.0"


if not os.access(Path(__file__).parent, os.W_OK):  # numba would keep compiled code in here
    set_numba_cache()


def load(folder: str | os.PathLike[str], /) -> "ExportedTagger":
    """Load the tagger that `nextspan export` wrote to a folder. It has `tag` and `rank`."""
    from nextspan.api import ExportedTagger

    return ExportedTagger(Path(folder).expanduser())
