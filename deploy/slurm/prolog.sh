#!/bin/bash
# A Slurm prolog that warms the model which a job names in its comment:
#
#   sbatch --comment=shardd:Qwen/Qwen3-32B job.sh
#
# In slurm.conf, where Alloc makes all of a job's nodes warm together and so share one read:
#
#   Prolog=/etc/slurm/shardd-prolog.sh
#   PrologFlags=Alloc

# Slurm drains a node whose prolog fails, and a cold cache only makes a job slower.
trap 'exit 0' EXIT

# A prolog is given no search path. In other locales, [A-Z] matches more than ASCII.
export PATH=/usr/local/bin:/usr/bin:/bin LC_ALL=C
# After this the job starts anyway, and the daemon goes on warming. Keep it below Slurm's
# PrologEpilogTimeout, if that is set.
seconds=${SHARDD_WARM_SECONDS:-300}
shardctl=${SHARDCTL:-/usr/local/bin/shardctl}

log() {
  echo "$1" >&2
  timeout 5 logger --tag shardd-prolog -- "job $SLURM_JOB_ID: $1"
}

# The comment is the user's text, and this runs as root. Only a valid name gets past here.
[[ " $SLURM_JOB_COMMENT" == *" shardd:"* ]] || exit
pattern=' shardd:([A-Za-z0-9][A-Za-z0-9._@/-]{0,199}) '
if ! [[ " $SLURM_JOB_COMMENT " =~ $pattern ]]; then
  log 'what follows "shardd:" in the comment is not a model name'
  exit
fi
model=${BASH_REMATCH[1]}

# As the job's user, so that the daemon applies that user's rights and limits.
output=$(timeout --kill-after=5 "$seconds" \
  setpriv --reuid="$SLURM_JOB_UID" --regid="$SLURM_JOB_GID" --init-groups \
  "$shardctl" warm "$model" --wait 5 2>&1 </dev/null)
case $? in
  0) log "$model is warm" ;;
  124 | 137) log "$model is not warm after $seconds s, so the job starts without it" ;;
  *) log "cannot warm $model: ${output##*$'\n'}" ;;
esac
