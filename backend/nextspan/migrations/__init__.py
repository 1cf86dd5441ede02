"""Upgrading what earlier releases stored. No other package knows an old format.

| Format | Release | Kept a project as |
|---|---|---|
| 1 | b143f7c | JSON files, with both records in `state.json`, and tasks' fields by position |
| 2, 3 | 7c74efa, 12c9883 | The same, with `connection.json`, and fields by name |
| 4 | ecf579c | The same, with the config's history and each annotation's results |
| 5 | 6db513a | A database, in which a passage has the id of its task |

Each upgrade is committed by one rename, and starts again if it is killed before that. A tagger's
folder needs none, since later formats only added optional fields.
"""

from nextspan.migrations.data_folder import upgrade_data_folder, writable
from nextspan.migrations.simulations import upgrade_simulation
