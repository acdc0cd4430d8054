#!/usr/bin/env bash
# What `cmdsim record` costs a program, on the first OpenCL device. It needs a C compiler and OpenCL's headers.
#
#     cargo build --release && benches/record.sh
set -euo pipefail
cd "$(dirname "$0")/.."

cmdsim=${CMDSIM:-target/release/cmdsim}
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cc -O1 tests/opencl/app.c -o "$folder/app" -lOpenCL -pthread

echo 'As it is' && "$folder/app" cost
echo 'With a profiled event for each command' && PROFILING=1 "$folder/app" cost
echo 'Recorded' && "$cmdsim" record -o "$folder/app.ron" -- "$folder/app" cost 2>/dev/null
echo 'Recorded, 16 times as long' && BATCHES=4800 command time -f 'cmdsim: %M kB' -o "$folder/memory" \
    "$cmdsim" record -o "$folder/app.ron" -- "$folder/app" cost 2>/dev/null
cat "$folder/memory"
