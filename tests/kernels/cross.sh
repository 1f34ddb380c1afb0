#!/usr/bin/env bash
# Runs the C checks on x86-64 and on Arm, whichever this is, and natively under the sanitizers.
# Each emulated CPU must choose the right back ends, and all must write the same segment.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

build() {
  local name=$1 compiler=$2
  shift 2
  mkdir "$work/$name"
  find "$PWD/kernels" "$PWD/tests/kernels" -name '*.c' -print0 |
    (cd "$work/$name" && xargs -0 -n 4 -P "$(nproc)" "$compiler" -c -Wall -Werror -Wno-missing-braces \
      -ffp-contract=off -fno-strict-aliasing -I "$OLDPWD/kernels" "$@")
  "$compiler" "$@" -o "$work/$name/check" "$work/$name"/*.o -lm -pthread
}

# Only the other architecture takes the cross libraries: their loader hangs with this one's libc.
emulate() {
  local architecture=$1 root=/
  shift
  [[ $architecture == "$(uname -m)" ]] || root=/usr/$architecture-linux-gnu
  timeout --signal=KILL 120 "qemu-$architecture" -L "$root" "$@"
}

passed=0
expect() {
  local wanted=$1 got
  shift
  got=$("$@" 2> >(grep -v "TCG doesn't support" >&2))
  echo "$got"
  [[ $got == "$wanted" ]] || { echo "error: expected $wanted from $*" >&2; exit 1; }
  passed=$((passed + 1))
}

build sanitized gcc -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
native=$("$work/sanitized/check")
echo "$native"
digest=${native##* }

# qemu 7.2 gathers wrongly when the indices are in ymm4.
build x86 x86_64-linux-gnu-gcc -O3 -ffixed-xmm4
expect "avx2 sse42 scalar $digest" emulate x86_64 -cpu Haswell "$work/x86/check"
expect "sse42 scalar $digest" emulate x86_64 -cpu Nehalem "$work/x86/check"
expect "scalar $digest" emulate x86_64 -cpu qemu64 "$work/x86/check"

build arm aarch64-linux-gnu-gcc -O3
expect "neon scalar $digest" emulate aarch64 -cpu cortex-a53 "$work/arm/check"
echo "$passed passed, 0 failed"
