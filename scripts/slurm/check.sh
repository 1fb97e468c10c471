#!/usr/bin/env bash
# Tries examples/train.sbatch on a real one-node Slurm: scripts/slurm/check.sh [TRIAX]
#
# It needs root and the packages slurmctld, slurmd, slurm-client, munge, iproute2 and fortunes.
# The cluster lives in a temporary folder and in network, mount and process namespaces of its own.
set -euo pipefail
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
triax=$(realpath "${1:-$here/../../build/bin/triax}")

if [[ $$ != 1 || -z ${TRIAX_SLURM_FOLDER:-} ]]; then
  TRIAX_SLURM_FOLDER=$(mktemp -d -t triax-XXXX)
  export TRIAX_SLURM_FOLDER
  trap 'rm -rf "$TRIAX_SLURM_FOLDER"' EXIT
  setpriv --pdeathsig=KILL unshare --net --uts --pid --mount-proc --kill-child "$0" "$triax"
  exit
fi

cd "$TRIAX_SLURM_FOLDER"
export SLURM_CONF=$PWD/slurm.conf TMPDIR=$PWD PATH=$PWD/bin:$PATH:/usr/sbin
daemons=()
trap 'kill "${daemons[@]}"; wait' EXIT

fail() {
  tail -n 15 ./*.log ./*.out >&2 || true
  echo "FAILED: $*" >&2
  exit 1
}

wait_until() {
  local deadline=$((SECONDS + 120))
  until "$@"; do
    ((SECONDS < deadline)) || fail "gave up waiting for: $*"
    sleep 0.1
  done
}

node_is_idle() { [[ $(sinfo -h -p normal -o %t 2>/dev/null) == idle ]]; }

start_cluster() {
  hostname node
  ip link set lo up
  # Slurm resolves no names on a machine that has only a loopback address.
  ip link add wire type veth peer name loose-end
  ip address add 10.0.0.1/24 dev wire
  ip link set wire up
  ip link set loose-end up
  printf '127.0.0.1 localhost\n10.0.0.1 node\n' >hosts
  mount --bind hosts /etc/hosts
  mount -t tmpfs tmpfs /dev/shm
  mkdir state spool
  sed "s|@FOLDER@|$PWD|" "$here/slurm.conf" >slurm.conf
  mungekey --create --keyfile=munge.key
  munged --foreground --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
    --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed" &>munged.log &
  daemons+=($!)
  wait_until test -S munge.socket
  for daemon in slurmctld slurmd; do
    "$daemon" -D &>"$daemon.log" &
    daemons+=($!)
  done
  wait_until node_is_idle
}

prepare_run() {
  mkdir bin
  ln -s "$triax" bin/triax
  local text=(/usr/share/games/fortunes/science --separator %)
  triax tokenizer train "${text[@]}" --vocab-size 320 --output tokenizer &>prepare.log
  triax tokenize "${text[@]}" --tokenizer tokenizer --output tokens &>>prepare.log
  cat >run.toml <<'END'
output = "run"
model = { layers = 2, hidden = 32, heads = 4, dropout = 0.1 }
data = { tokenizer = "tokenizer", sources = [{ name = "text", paths = ["tokens"] }] }
train = { steps = 1000000, sequence_length = 16, global_batch = 4, micro_batch = 2 }
optimizer = { lr = 1e-3 }
parallel = { data = 2, threads = 1 }
END
}

# Submits the batch script as $job. Its run is far too long to end by itself.
submit() {
  job=$(sbatch --parsable --nodes=1 --cpus-per-task=1 --output=job.out "${limits[@]}" \
    "$here/../../examples/train.sbatch" run.toml "$@")
}

steps() { if [[ -e run/metrics.jsonl ]]; then wc -l <run/metrics.jsonl; else echo 0; fi; }
is_past() { (($(steps) > $1)); }
wait_for_steps() { wait_until is_past "$(steps)"; }
job_has() { [[ $(scontrol show job "$job") == *"$1"* ]]; }
job_left_queue() { [[ -z $(squeue -h -j "$job" -o %t) ]]; }

expect_stop() {
  local reason
  reason=$(grep '"stop"' run/events.jsonl | tail -n 1)
  [[ $reason == *"$1"* ]] || fail "the last stop is not for $1: $reason"
}

# expect_requeue WHAT REASON COUNT
expect_requeue() {
  wait_until job_has "Restarts=$3 "
  expect_stop "$2"
  echo "$1: saved at step $(steps), requeued"
}

# expect_end WHAT STATE COUNT
expect_end() {
  wait_until job_left_queue
  if ! job_has "JobState=$2 " || ! job_has "Restarts=$3 "; then fail "$(scontrol show job "$job")"; fi
  echo "$1: $2 at step $(steps), not requeued"
}

check_wrong_mpi() {
  local status
  for plugin in none pmi2; do
    status=0
    srun --mpi=$plugin --ntasks=2 triax train run.toml --set train.stop_after=1 \
      &>"$plugin.out" || status=$?
    if ((status == 0)) || ! grep -q 'use srun --mpi=pmix' "$plugin.out"; then
      fail "--mpi=$plugin does not fail with the remedy: status $status"
    fi
    echo "--mpi=$plugin: status $status, and triax names the remedy"
  done
}

check_stops() {
  # Slurm looks at time limits twice a minute, and the warning is due at its first look.
  limits=(--time=5)
  submit
  expect_requeue "time-limit warning" SIGUSR1 1
  scontrol update JobId="$job" TimeLimit=60
  wait_for_steps
  sbatch --quiet --partition=urgent --ntasks=2 --output=/dev/null --wrap=true
  expect_requeue "pre-emption" SIGTERM 2
  wait_for_steps
  touch run/STOP
  expect_end "STOP file" FAILED 2
  expect_stop "STOP file"

  limits=(--time=60)
  submit --set train.time_limit=3
  expect_requeue "train.time_limit" "time limit" 1
  wait_for_steps
  scancel "$job"
  expect_end scancel CANCELLED 1
  submit --set model.layers=0
  expect_end "a failure" FAILED 0
}

losses() { grep -o '"loss": *[^,]*' "$1/metrics.jsonl"; }

check_end() {
  local last=$(($(steps) + 20))
  submit --set train.stop_after=$last
  expect_end "the end" COMPLETED 0
  triax train run.toml --set train.stop_after=$last --set output=unbroken &>unbroken.out
  (($(losses run | wc -l) == last)) || fail "not one loss for each step"
  cmp <(losses run) <(losses unbroken) || fail "the losses differ from the unbroken run's"
  echo "all $last losses equal the unbroken run's"
}

start_cluster
prepare_run
check_stops
check_end
check_wrong_mpi
