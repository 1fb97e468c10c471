#!/usr/bin/env bash
# Checks triax on this machine's first GPU, and times it. It is `check` in the bundle that
# gpu_bundle.sh packs, and docs/gpus.md describes its parts.
#
#   check [PART...]    by default all, correctness first. Each takes under five minutes.
#
# Logs go to $TRIAX_LOGS, or else to logs/. $TRIAX_PYTHON names the Python to use.
# shellcheck disable=SC2317  # the parts are called by name
set -uo pipefail
logs=$(realpath -m "${TRIAX_LOGS:-logs}")
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.." || exit 1

all_parts=(first operations sizes layouts training agreement sanitizer speed)
seconds_for_a_part=285
python=${TRIAX_PYTHON:-python3}

# GPU machines often have NVIDIA's libraries only inside Python packages.
nvidia_folders() {
  "$python" -c 'import glob, sys; print(*(f for p in sys.path for f in glob.glob(p + "/nvidia/*/lib")), sep=":")'
}

export TRIAX_PLUGINS=${TRIAX_PLUGINS:-$PWD/build/lib/triax} TRIAX_NO_SKIPS=1 PYTHONUNBUFFERED=1
found=$(nvidia_folders 2>/dev/null)
export TRIAX_LIBRARIES=$PWD/lib${found:+:$found}
with_libraries=(env "LD_LIBRARY_PATH=$TRIAX_LIBRARIES${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}")

# The emulator is far too slow for real sizes.
sizes=()
[[ $TRIAX_PLUGINS == */emulated ]] && sizes=(--shape=tiny --steps=30)

# Runs a command until the part's time is up.
in_time() { timeout "$((deadline > SECONDS ? deadline - SECONDS : 1))" "$@"; }

# shows PATTERN COMMAND...: the command must succeed, and print a line that matches.
shows() {
  local output status
  output=$(mktemp)
  in_time "${with_libraries[@]}" "${@:2}" 2>&1 | tee "$output"
  status=$?
  grep -Eq "$1" "$output" || { echo "no line matches: $1" && status=1; }
  rm "$output"
  return "$status"
}

# tests FILTER [WRAPPER...]: at least one must run.
tests() {
  shows 'PASSED  \] [1-9]' "${@:2}" build/tests/bin/gpu_test --gtest_brief=1 --gtest_filter="$1"
}

libraries() {
  local listed
  listed=$("${with_libraries[@]}" ldd "$TRIAX_PLUGINS"/libtriax_{cuda,cudnn}.so) || return 1
  grep -E 'libcu|libnv|not found' <<<"$listed" | sort -u -k 1,1
  [[ $listed != *"not found"* ]]
}

# The libraries, every operation, and attention at GPT-2's size, all of which later parts rely on.
part_first() {
  local status=0
  libraries || status=1
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Python is older than 3.10")' || status=1
  tests RealSizes.AttentionOfGpt2 || status=1
  shows '^ *GPU 0.*right' build/bin/triax doctor || status=1
  return "$status"
}

part_operations() { tests 'Types/*'; }
part_sizes() { tests 'RealSizes.*'; }
part_layouts() { tests 'GpuTraining.*'; }
part_training() { in_time "$python" benchmarks/gpu_training.py gpt2 "${sizes[@]}"; }
part_agreement() { in_time "$python" benchmarks/gpu_training.py agreement "${sizes[@]}"; }
part_speed() { in_time "$python" benchmarks/gpu_speed.py "${sizes[@]}"; }

part_sanitizer() {
  local sanitizer tool filter='GpuTraining.OneRank:*.Norm/bf16:*.Rotary/bf16:*FusedForms*/bf16'
  filter+=':*.PartlyFilledCache/bf16:*.PackedDocuments/bf16'
  if ! sanitizer=$(PATH=$PATH:/usr/local/cuda/bin command -v compute-sanitizer); then
    echo "NOT RUN: compute-sanitizer is not installed"
    return
  fi
  for tool in memcheck racecheck; do
    tests "$filter" "$sanitizer" --tool "$tool" --error-exitcode 1 --kernel-name kns=run_kernel || return
  done
}

(($# > 0)) || set -- "${all_parts[@]}"
for part in "$@"; do
  [[ " ${all_parts[*]} " == *" $part "* ]] && continue
  echo "There is no part \"$part\". The parts are: ${all_parts[*]}" >&2
  exit 2
done

mkdir -p "$logs"
: >"$logs/summary.txt"
failed=0
for part in "$@"; do
  printf '\n== %s\n' "$part"
  start=$SECONDS deadline=$((SECONDS + seconds_for_a_part)) outcome=passed
  "part_$part" 2>&1 | tee "$logs/$part.log" || { outcome="FAILED with status $?" && failed=1; }
  [[ $outcome == passed ]] && grep -q 'NOT RUN' "$logs/$part.log" && outcome="INCOMPLETE"
  echo "$part: $outcome in $((SECONDS - start)) s" | tee -a "$logs/summary.txt"
done
printf '\n== summary\n'
cat "$logs/summary.txt"
exit "$failed"
