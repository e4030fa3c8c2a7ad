#!/usr/bin/env bash
# With cohlab's environment active: sbatch [OPTIONS] cluster/slurm.sbatch COMMAND [WORD ...]
#
#     sbatch -N2 --gpus-per-node=4 -c16 --mem=64G cluster/slurm.sbatch cohlab tune model=context data=arxiv
#
# It starts Ray over the allocation, runs the command, and requeues itself at the time limit. See docs/cluster.md.
# Options given to sbatch replace these.
#SBATCH --nodes=1
#SBATCH --cpus-per-task=4
#SBATCH --time=4:00:00
# Jobs of one name run one after another, since a home's databases are for one job at a time.
#SBATCH --job-name=cohlab
#SBATCH --dependency=singleton
# Leave these as they are.
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# Your site's `module load` lines go here.

most_requeues=20
exec python -m cohlab.platform.cluster.slurm $most_requeues "$@"
