#!/bin/bash
# A job that warms its model on each of its nodes and then generates. It needs no prolog.
#
#   sbatch --gpus=1 job.sh Qwen/Qwen3-32B "Why is the sky blue?" --max-tokens 200
#
#SBATCH --job-name=shardd
#SBATCH --time=1:00:00

set -u
model=${1:?usage: sbatch job.sh MODEL PROMPT [FLAG]...}
shift

# A cold cache only makes the job slower, so it goes on whatever happens here. If the time runs out,
# the daemon goes on warming.
srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
  timeout --kill-after=5 "${SHARDD_WARM_SECONDS:-900}" shardctl warm -- "$model" >&2 ||
  echo "$model is not wholly warm, so the rest will be read as it is needed" >&2

exec infer-client generate "$model" "$@"
