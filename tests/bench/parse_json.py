"""The script that python3 runs in `campaigns.py speed`."""

import json
import sys

print(json.load(sys.stdin))
