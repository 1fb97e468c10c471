#!/usr/bin/env bash
# The program of the bundle that gpu_bundle.sh packs: checks triax on this machine's GPUs, and times
# it. The time limits add up to under ten minutes. Arguments go to benchmarks/gpu_speed.py.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")" || exit 1

export TRIAX_PLUGINS=${TRIAX_PLUGINS:-$PWD/build/lib/triax}
export TRIAX_LIBRARIES=$PWD/lib
export TRIAX_NO_SKIPS=1
with_libraries=(env "LD_LIBRARY_PATH=$TRIAX_LIBRARIES${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}")
tests=(build/tests/bin/gpu_test --gtest_brief=1)
summary=()
status=0

# step NAME SECONDS COMMAND...
step() {
  local name=$1 limit=$2 start=$SECONDS outcome=passed
  printf '\n== %s\n' "$name"
  timeout "$limit" "${@:3}" || { outcome="FAILED with status $?" && status=1; }
  summary+=("$name: $outcome in $((SECONDS - start)) s")
}

step doctor 50 "${with_libraries[@]}" build/bin/triax doctor
step operations 70 "${with_libraries[@]}" "${tests[@]}" --gtest_filter='Types/*'
step layouts 50 "${with_libraries[@]}" "${tests[@]}" --gtest_filter='GpuTraining.*'

if sanitizer=$(PATH=$PATH:/usr/local/cuda/bin command -v compute-sanitizer); then
  for tool in memcheck racecheck; do
    step "$tool" 70 "${with_libraries[@]}" "$sanitizer" --tool "$tool" --error-exitcode 1 \
      --kernel-name kns=run_kernel "${tests[@]}" \
      --gtest_filter='GpuTraining.OneRank:*.Norm/bf16:*.PartlyFilledCache/bf16:*.Rotary/bf16'
  done
else
  summary+=("compute-sanitizer: NOT RUN, since it is not installed")
fi

if command -v python3 >/dev/null; then
  step speed 270 python3 benchmarks/gpu_speed.py "$@"
else
  summary+=("speed: NOT RUN, since there is no python3")
fi

printf '\n== summary\n'
printf '%s\n' "${summary[@]}"
exit "$status"
