import re


def list_devices(run, **variables):
    lines = run("fusile", "devices", **variables).splitlines()
    return {name: rest for name, *rest in (line.split(maxsplit=2) for line in lines)}


def test_devices_lists_the_cpu_first(run):
    devices = list_devices(run)
    assert next(iter(devices)) == "cpu"
    assert devices["cpu"][0] == devices["check"][0] == "available"


def test_devices_says_why_one_is_unavailable(run):
    status, reason = list_devices(run, CUDA_VISIBLE_DEVICES="")["cuda"]
    assert status == "unavailable"
    assert re.search("driver|libcuda|device|GPU", reason, re.IGNORECASE)


def test_version(run):
    assert re.fullmatch(r"fusile \d+\.\d+\.\d+\n", run("fusile", "--version"))


def test_a_wrong_command_is_named(run):
    assert "devcies" in run("fusile", "devcies", fails=True)


def test_no_command_gets_the_help(run):
    assert "devices" in run("fusile", fails=True)
