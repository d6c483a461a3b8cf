#!/usr/bin/env bash
# Trains on several nodes, saves when time runs out or the job is pre-empted, and requeues itself.
#
#   sbatch scripts/slurm.sbatch --config configs/llama3_64k.json
#
#SBATCH --job-name=endprompt
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Long enough for one step and one checkpoint. It goes to the ranks, not to this script.
#SBATCH --signal=USR1@600

# Pre-emption leaves time to save only if the partition or QOS has a GraceTime of that length.
# It signals this script too, which must outlive the ranks' save.
trap : TERM

# From SLURM 22.05 on, srun does not inherit --cpus-per-task.
srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "${ENDPROMPT:-build/bin/endprompt}" train "$@"
status=$?

# 75 means stopped and resumable. A job that was cancelled by hand is no longer RUNNING.
if ((status == 75)) && [[ $(squeue --noheader --jobs "$SLURM_JOB_ID" --format %T) == RUNNING ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
