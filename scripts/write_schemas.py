"""Write docs/schemas from the message classes."""

import json
from pathlib import Path

from lowtide.protocol.messages import json_schemas

folder = Path(__file__).parent.parent / "docs" / "schemas"
folder.mkdir(exist_ok=True)
for leaf, schema in json_schemas().items():
    (folder / f"{leaf}.json").write_text(json.dumps(schema, indent=2) + "\n", "utf-8")
