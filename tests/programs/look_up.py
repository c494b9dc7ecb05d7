"""Reads a name from stdin, and aborts if the database in the first argument has it."""

import os
import sqlite3
import sys

name = sys.stdin.buffer.readline().strip().decode(errors="replace")
if sqlite3.connect(sys.argv[1]).execute("SELECT id FROM users WHERE name = ?", (name,)).fetchone():
    os.abort()
