import math

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from gbdt_gpu.backends.cpu.runtime.compiling import jit
from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.formulas import gain
from gbdt_gpu.formulas.elementary import exp, log
from gbdt_gpu.formulas.primitives import formula, where
from gbdt_gpu.formulas.tracing import cuda_function

random = np.random.default_rng(0)
EXPONENTS = np.concatenate([random.uniform(-690, 690, 3000), random.normal(size=3000), [0.0]])


def test_exp_and_log_are_within_a_few_ulps():
    powers = np.array([math.exp(x) for x in EXPONENTS])
    assert (np.abs(exp(EXPONENTS) - powers) <= 2 * np.spacing(powers)).all()
    logs = np.array([math.log(x) for x in powers])
    assert (np.abs(log(powers) - logs) <= 3 * np.spacing(np.abs(logs))).all()
    assert 0 < exp(np.float64(-np.inf)) < exp(np.float64(np.inf)) < np.inf


def test_numba_gives_numpys_bits():
    compiled = jit(lambda x: log(exp(x) + 1e-3))
    assert [compiled(x) for x in EXPONENTS] == log(exp(EXPONENTS) + 1e-3).tolist()


def test_cuda_gives_numpys_bits(cuda):
    def both(x):
        return log(exp(x) + 1e-3)

    source = """#include "generated.cuh"
    extern "C" __global__ void __launch_bounds__(32)
    apply(double* x) { x[blockIdx.x * 32 + threadIdx.x] = both(x[blockIdx.x * 32 + threadIdx.x]); }
    """
    headers = programs.program("fill", cuda_function("both", both)).headers
    gpu, inputs = cuda.backend.gpu, EXPONENTS[-187 * 32 :]
    x = gpu.upload(inputs)
    gpu.kernel(programs.Program("apply.cu", source, headers), "apply")((187, 1), x)
    assert (gpu.download(x) == both(inputs)).all()


def test_a_formula_that_branches_cannot_be_traced():
    with pytest.raises(TypeError, match="where"):
        cuda_function("absolute", lambda x: x if x > 0 else -x)


@pytest.mark.parametrize("g", [-7.0, -1.0, 0.0, 2.5])
def test_a_leafs_weight_and_score_are_those_of_the_penalised_optimum(g):
    h, l2, l1 = 3.0, 0.7, 1.5
    best = minimize_scalar(lambda w: g * w + (h + l2) * w * w / 2 + l1 * abs(w), tol=1e-12)
    assert gain.leaf_weight(g, h, l2, l1) == pytest.approx(best.x, abs=1e-6)
    assert gain.leaf_score(g, h, l2, l1) == pytest.approx(-2 * best.fun, abs=1e-6)
    both = gain.leaf_score(g, h, l2, l1) + gain.leaf_score(4.0, 9.0, l2, l1)
    assert gain.split_score(g, h, 4.0, 9.0, l2, l1) == pytest.approx(both)


@formula
def awkward(double, floor):
    """Names from C++, and all that only some of the three forms might have."""
    inside = ((double == floor) | (double < -1.0)) & (double != 2.0)
    return where(inside, -math.inf, np.float64(3) * double)


def test_any_lawful_formula_serves_every_backend(place):
    v, x, y = place.backend.vectors, np.array([1.0, 2, -3, 4]), np.array([1.0, 2, 0, 0])
    assert v.get(v.apply(awkward, v.put(x), v.put(y))).tolist() == [-math.inf, 6, -math.inf, 12]
