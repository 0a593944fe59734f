import os
import re


def test_each_step_has_a_range(kiln, digits):
    kiln.skip_without("cuda")
    kiln("build", digits, "--shape", "image=1x1x20x20", "--effort", "0", "-o", "m.plan")
    names = [step["name"] for step in kiln.json("inspect", "m.plan")["profiles"][0]["steps"]]
    listener = str(kiln.path.parents[1] / "tests/cuda/libnvtx_listener.so")
    done = kiln("bench", "m.plan", "--runs", "1", env=os.environ | {"NVTX_INJECTION64_PATH": listener})
    assert re.findall(r"push (.*)\npop\n", done.stdout)[: len(names)] == names
