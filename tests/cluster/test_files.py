"""The cluster files, against Ray's schema and EC2's request shapes. Nothing here makes a network call."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from botocore.exceptions import ParamValidationError
from botocore.session import Session
from botocore.validate import validate_parameters
from ray.autoscaler._private.util import prepare_config, validate_config

from cohlab.platform.execution import nodes

ROOT = Path(__file__).parents[2]
FILES = ["cluster.yaml", "cluster/local.yaml"]


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


AWS, ACCOUNT = read("cluster.yaml"), read("cluster/account.yaml")["Resources"]


@pytest.mark.parametrize("name", FILES)
def test_ray_accepts_the_file_and_its_commands_parse(name):
    config = prepare_config(read(name))
    validate_config(config)
    commands = [line for key, lines in config.items() if key.endswith("_commands") for line in lines]
    subprocess.run(["bash", "-n", "-c", "\n".join(commands)], check=True)
    assert all((ROOT / script).exists() for script in re.findall(r"~/cohlab/(\S+)", " ".join(commands)))
    assert re.findall(r"--dashboard-host=(\S+)", " ".join(commands)) == ["127.0.0.1"]


@pytest.mark.parametrize("name", FILES)
def test_nodes_get_all_that_the_package_is_built_from(name):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel, mounts = project["tool"]["hatch"]["build"]["targets"]["wheel"], read(name)["file_mounts"]
    needed = [*wheel["only-include"], *wheel["force-include"], project["project"]["readme"]]
    assert {each.partition("/")[0] for each in needed} <= set(mounts.values())
    assert all(remote == f"~/cohlab/{local}" and (ROOT / local).exists() for remote, local in mounts.items())


@pytest.mark.parametrize("kind", AWS["available_node_types"])
def test_each_node_type_is_a_request_that_ec2_can_read(kind):
    shape = Session().get_service_model("ec2").operation_model("RunInstances").input_shape
    request = AWS["available_node_types"][kind]["node_config"] | {"MinCount": 1, "MaxCount": 1}  # Ray adds these
    validate_parameters(request, shape)
    with pytest.raises(ParamValidationError):
        validate_parameters(request | {"MetadataOptions": {"HttpToken": "required"}}, shape)

    def named_values(value, shape):  # botocore leaves these for the server to check
        if isinstance(value, dict):
            return [each for key in value for each in named_values(value[key], shape.members[key])]
        if isinstance(value, list):
            return [each for item in value for each in named_values(item, shape.member)]
        return [(value, shape.enum)] if getattr(shape, "enum", None) else []

    assert len(found := named_values(request, shape)) >= 3
    assert [value for value, allowed in found if value not in allowed] == []


def test_aws_nodes_admit_only_each_other_and_the_head_is_not_spot():
    configs = {name: kind["node_config"] for name, kind in AWS["available_node_types"].items()}
    assert all(each["SecurityGroupIds"] for each in configs.values())  # or Ray opens ssh to the internet
    rules = [each["Properties"] for each in ACCOUNT.values() if each["Type"].startswith("AWS::EC2::SecurityGroup")]
    assert {key for each in rules for key in each} == {
        "GroupDescription",
        "GroupId",
        "SourceSecurityGroupId",
        "IpProtocol",
    }
    profiles = {each["Properties"].get("InstanceProfileName") for each in ACCOUNT.values()}
    assert {each["IamInstanceProfile"]["Name"] for each in configs.values()} <= profiles
    assert [name for name, each in configs.items() if "InstanceMarketOptions" not in each] == [AWS["head_node_type"]]
    assert AWS["provider"]["cache_stopped_nodes"] is False


@pytest.mark.parametrize(("name", "gpus"), [("cluster.yaml", 8), ("cluster/local.yaml", 0)])
def test_the_driver_reads_from_the_file_what_may_be_started(name, gpus, tmp_path, monkeypatch):
    (tmp_path / "launched.yaml").write_text(yaml.safe_dump(prepare_config(read(name))))
    monkeypatch.setattr(nodes, "LAUNCH_FILE", tmp_path / "launched.yaml")
    monkeypatch.setattr(nodes, "running", list)
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    assert nodes.largest() == [{"CPU": 4, "GPU": 1}] * gpus


@pytest.mark.parametrize(
    ("address", "firewalled", "refused"), [("10.1.2.3", "", False), ("11.1.2.3", "", True), ("11.1.2.3", "1", False)]
)
def test_a_machine_with_a_public_address_is_refused(address, firewalled, refused, monkeypatch):
    alone = ["unshare", "--map-root-user", "--net"]  # the address is that of this namespace's loopback
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("needs a network namespace")
    monkeypatch.setenv("COHLAB_FIREWALLED", firewalled)
    script = f'ip address add {address}/32 dev lo && exec "$@"'
    line = [*alone, "sh", "-c", script, "sh", sys.executable, ROOT / "cluster/exposure.py"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode, f"public address {address}" in done.stderr) == (refused, refused)
