# A lab's own machines. Run `ray up cluster/local.yaml` from the checkout; docs/cluster.md has the steps.
# Each needs sshd, rsync, bash and Python with venv. Change the lines marked EDIT.
cluster_name: cohlab
auth_mode: token

provider:
  type: local
  head_ip: 10.0.0.10  # EDIT: addresses on a private network
  worker_ips: [10.0.0.11, 10.0.0.12]  # EDIT

auth:
  ssh_user: lab  # EDIT
  ssh_private_key: ~/.ssh/cohlab  # EDIT: a key for this alone, since the head gets a copy to reach the workers with

file_mounts:
  ~/cohlab/cluster: cluster
  ~/cohlab/models: models
  ~/cohlab/platform: platform
  ~/cohlab/search_spaces: search_spaces
  ~/cohlab/src: src
  ~/cohlab/constraints.txt: constraints.txt
  ~/cohlab/pyproject.toml: pyproject.toml
  ~/cohlab/README.md: README.md
rsync_exclude: [__pycache__]
cluster_synced_files: [~/cohlab-versions.txt]  # the head's packages, which workers install too

setup_commands:
  # EDIT: the Python, and a folder that all the machines mount or s3://BUCKET/PREFIX
  - bash ~/cohlab/cluster/install.sh python3.11 /mnt/shared/cohlab
head_setup_commands:
  - pip freeze --local --exclude cohlab >~/cohlab-versions.txt

# Ray takes the address at which ssh reached the machine, rather than that of its route to the internet.
# The first autoscaler is used, as the second does not record the head in this provider's list of machines.
head_start_ray_commands:
  - ray stop
  - bash ~/cohlab/cluster/mlflow.sh ~/.cohlab/tracking
  - python -m cohlab.platform.cluster.check head
  - >-
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
    --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - python -m cohlab.platform.cluster.check worker
  - ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
