"""What runs on a node before any command does: its self-check, and Ray over a Slurm allocation."""
