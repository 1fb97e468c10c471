#!/usr/bin/env bash
# Packs build/triax-gpu.tar.xz, which checks and times triax on a machine with a GPU and no
# compiler. Its layout is the repository's, with the libraries that both programs need in lib/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

most_bytes=50000000
programs=(build/bin/triax build/tests/bin/gpu_test)

./run build
for plugin in build/lib/triax/libtriax_{cuda,cudnn}.so; do
  [[ -e $plugin ]] || { echo "$plugin was not built, since its library was not found" >&2 && exit 1; }
  programs+=("$plugin")
done
[[ ! -e build/lib/triax/libtriax_nccl.so ]] || programs+=(build/lib/triax/libtriax_nccl.so)
ninja -C build -j "$(nproc)" gpu_test
if readelf -d "${programs[@]}" | grep -E 'path: .*(\[:|::|:])'; then
  echo "An empty entry there would load libraries from the current folder" >&2
  exit 1
fi

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
bundle=$staging/triax-gpu
mkdir -p "$bundle/lib"
cp --parents "${programs[@]}" scripts/gpu_check.sh \
  benchmarks/{gpu_speed,gpu_training,runs,shapes,torch_follow,torch_gpt}.py "$bundle"
ln -s scripts/gpu_check.sh "$bundle/check"
(cd "$bundle" && strip "${programs[@]}")

# glibc and NVIDIA's libraries are the other machine's.
ldd "${programs[@]}" | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u |
  grep -Ev '/lib(c|m|dl|rt|pthread|resolv|util)\.so|/lib(cudart|cublas|cudnn|nccl|nvrtc)' |
  xargs cp -L -t "$bundle/lib"

tar -C "$staging" -c triax-gpu | xz -T0 >build/triax-gpu.tar.xz
bytes=$(stat -c %s build/triax-gpu.tar.xz)
echo "build/triax-gpu.tar.xz has $bytes bytes. Unpack it beside a GPU, and run triax-gpu/check"
((bytes <= most_bytes))
