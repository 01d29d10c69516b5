#!/bin/bash
# Tunes a table of shapes as a job array. Each task tunes its share into a database of its own, then merges that into
# the result. From a folder that every node sees:
#
#   sbatch --array=0-7 --gpus=1 --cpus-per-task=16 tune.sbatch RESULT.db [KERNEL] --shapes FILE [OPTIONS]
#
# `autotune` must be on PATH, or named by $AUTOTUNE. Submitting the same line again does only what is left.
#SBATCH --job-name=kernwright
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

if [ $# -lt 2 ] || [[ $1 == -* ]] || [ -z "${SLURM_ARRAY_TASK_ID:-}" ]; then
    echo "usage: sbatch --array=0-N tune.sbatch RESULT.db [KERNEL] --shapes FILE [OPTIONS]" >&2
    exit 2
fi
autotune=${AUTOTUNE:-autotune}
result=$1
shard=$result.shards/$SLURM_ARRAY_TASK_ID-of-$SLURM_ARRAY_TASK_COUNT.db
shift

"$autotune" --db "$shard" --require-gpu "$@"
status=$?

# Slurm itself requeues after preemption or a node's failure. This covers a tuner that alone was killed.
if [ $status -gt 128 ] && [ "${SLURM_RESTART_COUNT:-0}" -lt 3 ]; then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
    exit $status
fi

# What was found is merged even if some keys failed. Tasks that end together wait for each other's lock.
[ -e "$shard" ] || exit $status
for _ in 1 2 3 4 5; do
    "$autotune" merge --db "$result" -- "$shard" && exit $status
done
exit 1
