"""The cvxpy programs before polishing, and the certificate."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from helpers import MODEL, people
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.pca.components import row_space
from fairstats.solvers import programs, quadratic


def diagonal_problem(seed):
    rng = np.random.default_rng(seed)
    values, g = np.r_[rng.uniform(0.3, 1, 2), -rng.uniform(0.01, 0.2, 4)], np.r_[2, -1.5, rng.normal(size=4)]
    return values, g / np.linalg.norm(g)


@pytest.mark.parametrize("program", [programs.qcqp, programs.sdp])
@pytest.mark.parametrize("eps", [1e-4, 0.01, 0.2])
def test_programs_reach_the_closed_form(program, eps):
    a, b = 0.8, 0.6
    t = np.sqrt(eps) * a + np.sqrt(1 - eps) * b
    answer = program(np.array([1 - eps, -eps, -eps]), np.array([a, 0.6 * b, 0.8 * b]))
    assert answer.value == pytest.approx(-(t**2), abs=1e-7)
    assert_allclose(answer.z, t * np.array([np.sqrt(eps), 0.6 * np.sqrt(1 - eps), 0.8 * np.sqrt(1 - eps)]), atol=2e-4)
    assert answer.multiplier == pytest.approx((a / (t * np.sqrt(eps)) - 1) / (1 - eps), rel=1e-2)


@pytest.mark.parametrize("seed", range(4))
def test_programs_agree_with_a_transcription_of_the_sdp_dual(seed):
    values, g = diagonal_problem(seed)
    objective, constraint = np.block([[0, -g], [-g[:, None], np.eye(6)]]), np.diag(np.r_[0, values])
    matrix = cp.Variable((7, 7), PSD=True)
    dual = cp.Problem(
        cp.Minimize(cp.trace(objective @ matrix)), [cp.trace(constraint @ matrix) <= 0, matrix[0, 0] == 1]
    )
    dual.solve(cp.CLARABEL)
    sdp, exact = programs.sdp(values, g), quadratic.search_multiplier(values[None], g[None])
    assert_allclose([sdp.value, programs.qcqp(values, g).value, exact.dual[0]], dual.value, atol=1e-7)
    assert_allclose(sdp.matrix, matrix.value, atol=2e-4)
    assert_allclose(programs.qcqp(values, g).z, exact.z[0], atol=2e-4)
    assert sdp.rank_ratio < 1e-6


@pytest.mark.parametrize("method", ["qcqp", "sdp"])
@pytest.mark.parametrize(
    "options", [{}, {"ridge": 50}, {"blind": True}, {"criterion": "equalized_odds", "blind": False}]
)
def test_the_certificate_reports_the_program(method, options):
    certificate = fs.fair_ols(data=people(), eps=0.01, method=method, **MODEL, **options).certificate
    assert certificate.gap < 1e-13
    assert 0 < certificate.program_gap < 1e-6
    assert (certificate.rank_ratio is not None) == (method == "sdp")


@pytest.mark.parametrize("factor", [1.001, 0.999])
def test_a_wrong_solution_is_never_returned(monkeypatch, factor):
    newton = quadratic._newton
    monkeypatch.setattr(quadratic, "_newton", lambda *arguments: newton(*arguments) + np.log(factor))
    with pytest.raises(fs.SolverError, match="could not be certified"):
        fs.fair_ols(data=people(), eps=0.01, **MODEL)


def test_a_size_past_the_sdp_is_refused_with_the_alternative():
    with pytest.raises(fs.InputError, match='method="qcqp" or method="exact"'):
        fs.fair_ols(data=people(), method="sdp", kernel=fs.Kernel(n_components=4_500), **MODEL)


@pytest.mark.parametrize("method", ["qcqp", "sdp"])
def test_cvxpys_answer_is_compared_with_the_polished_one(method, monkeypatch):
    model = {"data": people(), "method": method, "blind": False, **MODEL}
    for eps in (1e-8, 1e-3, 0.05, 0.3):
        assert 0 < fs.fair_ols(eps=eps, **model).certificate.program_distance < 1e-3
    solve = getattr(programs, method)
    monkeypatch.setattr(programs, method, lambda values, g: replace(solve(values, g), z=-g))
    with pytest.warns(fs.FairstatsWarning, match="cvxpy's answer lies"):
        assert fs.fair_ols(**model).certificate.program_distance > 0.5


@pytest.mark.parametrize("decay", [1, 1e-3, 1e-12, 0])
def test_the_row_space_keeps_its_digits_however_near_the_rows_are_to_dependent(decay):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(12, 12)) * np.r_[np.ones(6), np.full(6, decay)]) @ rng.normal(size=(12, 80))
    basis, coordinates = row_space(centred := rows - rows.mean(axis=0))
    np.testing.assert_allclose(basis.T @ basis, np.eye(basis.shape[1]), atol=1e-11)
    np.testing.assert_allclose(coordinates @ basis.T, centred, atol=1e-11)
