#!/usr/bin/env bash
# Packs build/triax-gpu.tar.xz, which checks and times triax on a machine with a GPU and no
# compiler. Its layout is the repository's, with the libraries that both programs need in lib/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

most_bytes=50000000
programs=(build/bin/triax build/tests/bin/gpu_test)

./run build
if [[ ! -e build/lib/triax/libtriax_cuda.so ]]; then
  echo "CUDA was not found, so there is nothing to pack" >&2
  exit 1
fi
ninja -C build -j "$(nproc)" gpu_test
for plugin in build/lib/triax/libtriax_{cuda,cudnn,nccl}.so; do
  [[ ! -e $plugin ]] || programs+=("$plugin")
done

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
bundle=$staging/triax-gpu
mkdir -p "$bundle/lib"
cp --parents "${programs[@]}" benchmarks/{gpu_speed,runs,shapes,torch_gpt}.py "$bundle"
cp scripts/gpu_check.sh "$bundle/check"
(cd "$bundle" && strip "${programs[@]}")

# glibc and NVIDIA's libraries are the other machine's.
ldd "${programs[@]}" | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u |
  grep -Ev '/lib(c|m|dl|rt|pthread|resolv|util)\.so|/lib(cudart|cublas|cudnn|nccl|nvrtc)' |
  xargs cp -L -t "$bundle/lib"

tar -C "$staging" -c triax-gpu | xz -T0 >build/triax-gpu.tar.xz
bytes=$(stat -c %s build/triax-gpu.tar.xz)
echo "build/triax-gpu.tar.xz has $bytes bytes. Unpack it beside a GPU, and run triax-gpu/check"
((bytes <= most_bytes))
