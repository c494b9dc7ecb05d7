#!/bin/bash
# Usage: record.sh SPANDREL DIR PROJECT
# Builds sed or expat below DIR, and records its own test suite as DIR/recorded/PROJECT, unless that is there.
set -euo pipefail
[ $# = 3 ] || { echo "usage: $0 SPANDREL DIR PROJECT" >&2; exit 2; }
bench=$(dirname "$(realpath "$0")")/..
spandrel=$(realpath "$1")
mkdir -p "$2/recorded"
dir=$(realpath "$2")
seeds=$dir/recorded/$3
[ ! -d "$seeds" ] || exit 0
rm -rf "$seeds.part"

case $3 in
  sed)
    "$bench/coverage/build.sh" "$dir/subjects" sed
    cd "$dir/subjects/obj/sed-plain"
    # SUBDIRS leaves out the tests of gnulib.
    "$spandrel" record -o "$seeds.part" --program sed/sed -- make check SUBDIRS=. ;;
  expat)
    [ -x "$dir/libraries/expat/gcov" ] || "$bench/libraries/build.sh" "$dir/libraries" expat
    flags='' sources=''
    # shellcheck source=/dev/null
    . "$bench/libraries/expat/recipe"
    cd "$dir/libraries/expat/src"
    # shellcheck disable=SC2086 # lists of words
    gcc -w $flags expat/tests/{runtests,chardata,memcheck,minicheck,structdata}.c $sources -lm -o "$seeds.tests"
    # The suite hands most documents to XML_Parse a byte at a time, through a helper that gets them whole.
    calls='XML_Parse(0, data, size, 0); _XML_Parse_SINGLE_BYTES(0, data, size, 0)'
    "$spandrel" record -o "$seeds.part" --call "$calls" -- "$seeds.tests" ;;
  *) echo "$3: no such project" >&2; exit 2 ;;
esac
mv "$seeds.part" "$seeds"
