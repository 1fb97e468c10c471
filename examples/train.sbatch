#!/usr/bin/env bash
# Trains under Slurm, and goes back into the queue until the run is finished:
#
#   sbatch --nodes 4 examples/train.sbatch run.toml [--set KEY=VALUE ...]
#
# triax must be on the PATH. Options given to sbatch replace those below.
#SBATCH --job-name=triax
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=8
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# The warning goes to the ranks. It must leave time for a step, a validation and a save.
#SBATCH --signal=USR1@300
set -uo pipefail

stopped_early=75
log=$(mktemp)
trap 'rm -f "$log"' EXIT

# scancel ends this shell with SIGTERM, so a cancelled job does not get past this line.
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 \
  triax train "$@" 2>&1 | tee "$log"
status=${PIPESTATUS[0]}

# A STOP file gives the same status as a signal or the time limit, but a person asked for it.
if ((status == stopped_early)) && ! grep -q '^stopped at step .*(STOP file)' "$log"; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
