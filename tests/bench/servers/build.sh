#!/bin/bash
# Usage: build.sh DIR
# Unpacks Debian's servers in DIR, so that none is installed or started, and builds the other two there.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1/packages"
cd "$1"

servers=(dnsmasq-base lighttpd memcached mosquitto redis-server)
mapfile -t missing < <(apt-get install --simulate --no-install-recommends "${servers[@]}" | awk '$1 == "Inst" { print $2 }')
(cd packages && apt-get download -qq "${servers[@]}" redis-tools "${missing[@]}")
for package in packages/*.deb; do dpkg -x "$package" .; done

cc -O1 -w -pthread "$here/../../programs/dialogue_server.c" -o dialogue_server
cc -O1 "$here/with_timer.c" -o with_timer

# Upstream's source, without the fixes that Debian has added since.
"$here/../fetch.sh" source redis
mkdir -p redis
tar -xf source/redis_*.orig.tar.gz -C redis --strip-components=1
make -s -C redis/src MALLOC=libc OPTIMIZATION=-O1 DEBUG= redis-server
