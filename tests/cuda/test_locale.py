import os
import subprocess
from pathlib import Path


def test_kernels_compile_in_any_locale(kiln, save_model, comma_locale):
    kiln.skip_unless_built("cuda")
    Path("localize.cpp").write_text('#include <clocale>\nchar const* taken = std::setlocale(LC_NUMERIC, "");')
    subprocess.run(["g++", "-shared", "-fPIC", "localize.cpp", "-o", "localize.so"], check=True)
    model = save_model(
        "(float[1, 2, 8, 32] q) => (float[1, 2, 8, 32] y) <float scale = {0.3}> { k = Transpose<perm = [0, 1, 3, 2]>(q)"
        " p = MatMul(q, k) s = Mul(p, scale) w = Softmax(s) y = MatMul(w, q) }"
    )
    variables = {"LD_PRELOAD": str(Path("localize.so").resolve()), **comma_locale}
    flags = ["--backend", "cuda", "--set", "cuda.offline=sm_80", "--set", "cuda.cache-dir=kernels"]
    kiln("build", model, "-o", "m.plan", *flags, env=os.environ | variables)
    assert list(Path("kernels").glob("attention-*"))
