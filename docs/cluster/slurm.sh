#!/usr/bin/env bash
# Untested. Submit with `sbatch slurm.sh`, from an environment that has autobayes[ray]. Submit it again to resume.
#SBATCH --nodes=4 --ntasks-per-node=1 --cpus-per-task=8 --gpus-per-node=2 --time=02:10:00
set -euo pipefail

export RAY_AUTH_MODE=token
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN
head=$(hostname)

srun --nodes=1 --ntasks=1 --nodelist="$head" ray start --head --port=6379 --num-cpus=8 --block &
sleep 20
srun --nodes=$((SLURM_NNODES - 1)) --ntasks=$((SLURM_NNODES - 1)) --exclude="$head" \
  ray start --address="$head:6379" --num-cpus=8 --block &
sleep 20

autobayes search data.npz --nuisance s --budget 2h --ray "$head:6379" --out run
