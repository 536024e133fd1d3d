import json
import os

P = json.loads(os.environ.get("P", "{}"))
LOG = []
