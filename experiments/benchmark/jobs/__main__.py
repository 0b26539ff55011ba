"""`python -m jobs MODULE.FUNCTION ARGUMENTS`, with JSON in and JSON out."""

import importlib
import json
import sys

module, function = sys.argv[1].split(".")
job = getattr(importlib.import_module(f"jobs.{module}"), function)
print(json.dumps(job(**json.loads(sys.argv[2]))))
