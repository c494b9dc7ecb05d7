#!/bin/bash
# Usage: build.sh DIR NAME...
# Builds each library beside this script (recipe, harness.c, seeds/) from the upstream tarball in Debian's source
# package, as DIR/NAME/{plain,loop,gcov,afl,cmplog,libfuzzer}, or those in $FLAVOURS, which may also be asan
# and shared. Finished builds are skipped.
# Needs cargo, clang, llvm-dev, libclang-rt-dev, zlib1g-dev and dpkg-dev.
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: $0 DIR NAME..." >&2; exit 2; }
here=$(dirname "$(realpath "$0")")
mkdir -p "$1"
dir=$(realpath "$1")
shift

# Debian 12's AFL++ dates from 2022. This crate carries the source of 4.40c, which repairs length fields (FrameShift).
if [ ! -f "$dir/afl++/libAFLDriver.a" ]; then
  (cd / && cargo info cargo-afl-common@0.18.2) >/dev/null
  copies=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/cargo-afl-common-0.18.2/AFLplusplus)
  cp -rT "${copies[0]}" "$dir/afl++"
  make -C "$dir/afl++" -j"$(nproc)" all NO_PYTHON=1 AFL_NO_X86=1 >"$dir/afl++/build.log" 2>&1 ||
    { echo "AFL++ failed to build: see $dir/afl++/build.log" >&2; exit 1; }
fi
export AFL_PATH=$dir/afl++ AFL_QUIET=1

for name in "$@"; do
  out=$dir/$name
  package='' prepare='' sources='' flags='' libraries=''
  # shellcheck source=/dev/null
  . "$here/$name/recipe"
  if [ ! -d "$out/src" ]; then
    "$here/../fetch.sh" "$dir/apt" "$package"
    mkdir -p "$out/unpacking"
    tar -xf "$dir/apt/$package"_*.orig.tar.?z -C "$out/unpacking" --strip-components=1 --no-same-owner
    (cd "$out/unpacking" && eval "$prepare")
    mv "$out/unpacking" "$out/src"
  fi
  cp -ruT "$here/$name/seeds" "$out/seeds"
  cp -u "$AFL_PATH/afl-fuzz" "$out/"
  for flavour in ${FLAVOURS:-plain loop gcov afl cmplog libfuzzer}; do
    [ ! -x "$out/$flavour" ] || continue
    case $flavour in
      plain) compile=(gcc -O2 -g "$here/main.c") ;;
      loop) compile=(gcc -O2 -g "$here/loop.c") ;;
      gcov) compile=(gcc -O0 --coverage "$here/main.c") ;;
      afl) compile=("$AFL_PATH/afl-clang-fast" -O2 -fsanitize=fuzzer) ;;
      cmplog) compile=(env AFL_LLVM_CMPLOG=1 "$AFL_PATH/afl-clang-fast" -O2 -fsanitize=fuzzer) ;;
      libfuzzer) compile=(clang -O2 -fsanitize=fuzzer) ;;
      asan) compile=(clang -O2 "-fsanitize=fuzzer,address") ;;
      shared) compile=(gcc -O2 -g -shared -fPIC) ;;
    esac
    # shellcheck disable=SC2086 # lists of words and patterns
    (cd "$out/src" && "${compile[@]}" -w $flags "$here/$name/harness.c" $sources $libraries -o "$out/$flavour")
  done
done
