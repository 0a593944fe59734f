"""Each algorithm against a computation of its own, on distributions whose answer is known."""

import math
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest
from small_networks import CPU_INT8, calibrate_on, dense

COUNT = 1 << 18
EVEN = (np.arange(COUNT) + 0.5) / COUNT
UNIFORM = 3 * EVEN
EXPONENTIAL = -np.log(1 - EVEN)
HALF_NORMAL = np.array([NormalDist().inv_cdf(0.5 + share / 2) for share in EVEN])


@pytest.fixture
def range_of(kiln):
    def find(magnitudes, algorithm, **options):
        signed = magnitudes * np.resize([1, -1], len(magnitudes))
        flags = [f"--set=calibration.options.{key.replace('_', '-')}={value}" for key, value in options.items()]
        flags += calibrate_on(x=signed.astype("f4").reshape(-1, 16))
        engine = kiln.json("inspect", dense(), "--shape=x=4096x16", *CPU_INT8, "--calibrator", algorithm, *flags)
        return engine["ranges"]["x"]

    return find


def test_minmax_gives_the_largest_magnitude(range_of):
    assert range_of(EXPONENTIAL, "minmax") == pytest.approx(EXPONENTIAL.max(), rel=1e-6)


@pytest.mark.parametrize("percentile", [50, 99, 99.9])
def test_percentile(range_of, percentile):
    assert range_of(EXPONENTIAL, "percentile", percentile=percentile) == pytest.approx(
        -math.log(1 - percentile / 100), rel=1e-3
    )


@pytest.mark.parametrize("order", [1, -1], ids=["rising", "falling"])
def test_counts_are_kept_while_the_peak_moves_over_many_octaves(range_of, order):
    powers = 2.0 ** (30 * EVEN[::order])
    assert range_of(powers, "percentile", percentile=80) == pytest.approx(2**24, rel=4e-3)
    # More than 16 octaves below the peak, four bins make an octave.
    assert range_of(powers, "percentile", percentile=20) == pytest.approx(2**6, rel=0.13)


def test_legacy_takes_a_quantile_or_extends_the_tail_past_outliers(range_of):
    assert range_of(UNIFORM, "legacy", quantile=0.75) == pytest.approx(2.25, rel=1e-3)
    spoiled = np.append(EXPONENTIAL[:-16], [100] * 16)
    assert range_of(spoiled, "legacy", quantile=0.99999) == pytest.approx(100, rel=1e-3)
    fitted = range_of(spoiled, "legacy", quantile=0.99999, regression_cutoff=0.04)
    assert fitted == pytest.approx(math.log(1e5), rel=0.01)


@pytest.mark.parametrize("magnitudes", [UNIFORM, EXPONENTIAL, HALF_NORMAL], ids=["uniform", "exponential", "normal"])
def test_mse_matches_a_search_that_really_rounds(range_of, magnitudes):
    def error(limit):
        return np.mean((np.round(np.minimum(magnitudes, limit) * 127 / limit) * limit / 127 - magnitudes) ** 2)

    best = min(np.linspace(0.5, 1, 201) * magnitudes.max(), key=error)
    assert range_of(magnitudes, "mse") == pytest.approx(best, rel=0.01)


def least_divergent(magnitudes, flattens_first_bin):
    counts = np.histogram(magnitudes[magnitudes > 0], 2048, (0, magnitudes.max()))[0].astype(float)
    if flattens_first_bin:
        counts[0] = counts[1]

    def divergence(length):
        p = counts[:length].copy()
        p[-1] += counts[length:].sum()
        level = np.arange(length) * 128 // length
        q = (np.bincount(level, counts[:length]) / np.maximum(np.bincount(level, p > 0), 1))[level] * (p > 0)
        p, q = p[p > 0] / p.sum(), q[p > 0] / q.sum()
        return np.sum(p * np.log(p / q)) if q.all() else np.inf

    return min(range(128, 2049), key=divergence) / 2048 * magnitudes.max()


@pytest.mark.parametrize("algorithm", ["entropy", "entropy2"])
def test_entropy_clips_outliers_but_not_a_flat_distribution(range_of, algorithm):
    assert range_of(UNIFORM, algorithm) == pytest.approx(3, rel=0.002)
    spoiled = np.append(UNIFORM[:-1], 30)
    assert range_of(spoiled, algorithm) == pytest.approx(3, rel=0.01)
    tailed = np.append(HALF_NORMAL[:-1], 20)
    assert range_of(tailed, algorithm) == pytest.approx(least_divergent(tailed, algorithm == "entropy2"), rel=0.03)


def test_only_entropy2_ignores_a_heap_next_to_zero(range_of):
    heaped = np.append(HALF_NORMAL, np.full(COUNT, 1e-6))
    assert range_of(heaped, "entropy2") == pytest.approx(range_of(HALF_NORMAL, "entropy2"), rel=0.01)
    assert range_of(heaped, "entropy") < 0.75 * range_of(heaped, "entropy2")


def test_entropy2_keeps_a_tail_that_holds_much_of_the_energy(range_of):
    tailed = np.append(HALF_NORMAL[:-64], np.linspace(10, 40, 64))
    assert least_divergent(tailed, True) < 20
    assert range_of(tailed, "entropy2") > 25


def test_one_line_of_the_configuration_changes_the_scales_despite_a_cache(kiln):
    calibrate_on(x=EXPONENTIAL.astype("f4").reshape(-1, 16))
    ranges = set()
    for line in (
        'algorithm = "minmax"',
        'algorithm = "mse"',
        'algorithm = "percentile"\noptions = { percentile = 99 }',
    ):
        Path("kiln.toml").write_text(f'[calibration]\ndata = "calibration.npz"\ncache = "ranges.cache"\n{line}')
        engine = kiln.json("inspect", dense(), "--shape=x=4096x16", *CPU_INT8, "--config=kiln.toml")
        ranges.add(engine["ranges"]["x"])
    assert len(ranges) == 3


def test_a_wrong_algorithm_or_option_is_named(kiln):
    build = ["inspect", dense(), *CPU_INT8, *calibrate_on(x=np.ones((2, 16), "f4"))]
    assert "no calibrator 'best'; there are [entropy, entropy2, legacy" in kiln.error(*build, "--calibrator=best")
    wrong = ["--calibrator=percentile", "--set=calibration.options.percentile=101"]
    assert "'percentile' must be a number above 0 and at most 100" in kiln.error(*build, *wrong)
