# A CPU head and spot GPU workers on AWS. Run `ray up cluster.yaml` from the checkout; docs/cluster.md has the steps.
# Create the stack in cluster/account.yaml first, and put its two outputs in the lines marked EDIT.
cluster_name: cohlab
max_workers: 8
upscaling_speed: 8  # start all the workers that a search can use at once
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false  # a stopped node's disk is still charged for

# ssh goes through Session Manager, so no port is open to the internet.
auth:
  ssh_user: ubuntu
  ssh_proxy_use_node_id: true
  ssh_proxy_command: >-
    aws ssm start-session --region us-east-1 --target %h --document-name AWS-StartSSHSession --parameters portNumber=%p

head_node_type: head
available_node_types:
  head:  # on demand, since it holds the driver, the studies and MLflow
    resources: {CPU: 8}
    node_config:
      InstanceType: m6i.2xlarge
      IamInstanceProfile: {Name: cohlab-head}
      # Without this Ray makes a group of its own, which opens ssh to every address.
      SecurityGroupIds: &group [sg-EDIT]
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: cohlab-worker}
      SecurityGroupIds: *group
      ImageId: *image
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 120, VolumeType: gp3, Encrypted: true}}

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
  - cloud-init status --wait >/dev/null; sudo bash ~/cohlab/cluster/apt.sh python3.12-venv
  - bash ~/cohlab/cluster/install.sh python3.12 s3://cohlab-EDIT/storage AWS_DEFAULT_REGION=us-east-1
head_setup_commands:
  - pip freeze --exclude cohlab >~/cohlab-versions.txt
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - bash ~/cohlab/cluster/mlflow.sh ~/.cohlab/tracking
  - python -m cohlab.platform.cluster.check head
  - >-
    ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - python -m cohlab.platform.cluster.check worker
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
