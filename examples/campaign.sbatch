#!/bin/sh
# A campaign on a Slurm cluster: sbatch campaign.sbatch -o DIR -i SEEDS -V 11h -- PROGRAM [ARG...]
# DIR, the seeds and the program must be at the same paths on every node.
#
#SBATCH --job-name=spandrel
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=1G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# Each task is a shard, with a worker for each of its CPUs. A requeued job repeats this command, and so resumes.
# A shard that found an alarm exits with 1, which must not end the others.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --wait=0 spandrel run "$@"
