#!/bin/bash
# Usage: fetch.sh DIR PACKAGE...
# Downloads the upstream tarballs of Debian's source packages to DIR.
set -euo pipefail
mkdir -p "$1"/{parts,lists/partial,cache}
cd "$1"
shift

# The machine's apt sources become deb-src entries in a private folder, so that this needs no root.
for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
  [ -f "$file" ] || continue
  sed -E 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$file" >"parts/${file##*/}"
done
private=(-qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$PWD/parts"
  -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD/cache")
apt-get "${private[@]}" update
apt-get "${private[@]}" source --download-only --tar-only "$@"
