#!/usr/bin/env python3
"""Radamsa as Spandrel's mutator: pip install pyradamsa, then --system 'exec:python3 radamsa.py'."""

import os
import sys

from pyradamsa import Radamsa  # type: ignore[import-not-found]  # optional, and without types

mutant = Radamsa().fuzz(sys.stdin.buffer.read(), seed=int(os.environ["SPANDREL_SEED"]), max_mut=1 << 16)
sys.stdout.buffer.write(mutant)
