"""Makes the stack's secrets on its first start, and keeps them: keys.py FOLDER"""

import secrets
import sys
from pathlib import Path

SIZES = {"database": 20, "secret-key": 32, "password": 8, "token": 20, "backend": 12}

for name, size in SIZES.items():
    if not (path := Path(sys.argv[1]) / name).exists():
        scratch = path.with_suffix(".new")
        scratch.write_text(secrets.token_hex(size))
        scratch.rename(path)
