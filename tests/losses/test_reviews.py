"""`verify`, `translate` and `compare` on labels and counts, against the libraries themselves."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import linear_model, svm

import convexfit as cf
from tests.samples import labels_and_counts

A, LABELS, COUNTS, W = labels_and_counts()
L1, L2, NET = cf.Norm1(), cf.SumSquares(), 0.7 * cf.Norm1() + 0.3 * cf.SumSquares()
LOGISTIC, HINGE, POISSON = (cf.Spec(loss(), L2, 3, intercept=True) for loss in (cf.Logistic, cf.Hinge, cf.Poisson))


def target(spec):
    return LABELS if spec.loss.takes_labels else COUNTS


def review_of(spec, model, **options):
    return cf.verify(spec, A, target(spec), model.coef_, intercept=model.intercept_, **options)


@pytest.mark.parametrize("weights", [None, W], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("spec", "name"),
    [
        *((replace(LOGISTIC, penalty=each), "LogisticRegression") for each in (L2, L1, NET)),
        (cf.Spec(2 * cf.Logistic()), "LogisticRegression"),
        (HINGE, "SVC"),
        (replace(HINGE, intercept=False), "LinearSVC"),
        (POISSON, "PoissonRegressor"),
        (cf.Spec(cf.Poisson()), "PoissonRegressor"),
    ],
)
def test_scikit_learn_reaches_our_optimum(spec, name, weights):
    found = cf.translate(spec, A, target(spec), to="sklearn", weights=weights)
    model = found.estimator(tol=1e-9, max_iter=10**6).fit(A, target(spec), weights)
    assert found.name == name and review_of(spec, model, weights=weights, tol=1e-6)
    written = eval(found.code.partition(".fit(")[0], vars(linear_model) | vars(svm))
    assert written.get_params() == found.estimator().get_params()


@pytest.mark.parametrize("spec", [replace(LOGISTIC, penalty=NET, lam=20), replace(HINGE, lam=20)])
def test_sgd_comes_near(spec):
    found = cf.translate(spec, A, LABELS, to="sgd", weights=W)
    model = found.estimator(tol=None, max_iter=2000, random_state=0).fit(A, LABELS, sample_weight=W)
    assert review_of(spec, model, weights=W, tol=1e-3)


# The intercept and coefficients that glmnet gave for the translated call, with thresh=1e-14.
GLMNET = [
    (replace(LOGISTIC, penalty=NET, standardize=True), [-0.3726295, 1.154381, -0.4173012, 0.2315147]),
    (replace(LOGISTIC, constraints=cf.Bounds(lower=-0.1)), [-0.392969, 1.012352, -0.1, 0.1409983]),
    (replace(POISSON, penalty=NET, lam=20), [0.6167517, 0.5704545, -0.2821492, 0.0998426]),
    (replace(POISSON, intercept=False, standardize=True), [0.0, 0.8131567, -0.3308524, 0.519775]),
]


@pytest.mark.parametrize(("spec", "figures"), GLMNET)
def test_glmnets_figures_are_our_optimum(spec, figures):
    fit = cf.solve(spec, A, target(spec), weights=W)
    assert [fit.intercept, *fit.coef] == pytest.approx(figures, abs=2e-6)


def run_glmnet(folder, specs):
    np.savetxt(folder / "rows", np.c_[A, W, COUNTS, LABELS], "%s")
    lines = [
        "if (!require(glmnet)) quit(status=77)",
        "d <- read.table('rows'); A <- as.matrix(d[1:3]); weights <- d$V4",
    ]
    for spec in specs:
        call = cf.translate(spec, A, target(spec), to="glmnet", weights=W).code[:-1]
        lines.append(f"b <- d$V{5 + spec.loss.takes_labels}; cat(as.vector(coef({call}, thresh=1e-14))), '\\n')")
    (folder / "fit.R").write_text("\n".join(lines))
    done = subprocess.run(["Rscript", "fit.R"], cwd=folder, capture_output=True, text=True, timeout=60)
    if done.returncode == 77:
        pytest.skip("needs glmnet")
    assert done.returncode == 0, done.stderr
    return np.loadtxt(done.stdout.splitlines())


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_glmnet_gives_those_figures(tmp_path):
    specs, figures = zip(*GLMNET, strict=True)
    assert run_glmnet(tmp_path, specs) == pytest.approx(np.array(figures), abs=2e-6)


@pytest.mark.parametrize(
    "spec", [replace(HINGE, penalty=L1), replace(POISSON, penalty=L1), replace(LOGISTIC, constraints=cf.Bounds(0))]
)
def test_what_scikit_learn_lacks_is_refused(spec):
    with pytest.raises(cf.SpecError, match="cannot express"):
        cf.translate(spec, A, target(spec), to="sklearn")


@pytest.mark.parametrize(
    ("spec", "model", "lam", "words"),
    [
        (LOGISTIC, linear_model.LogisticRegression(C=3), 1 / 6, "at C = 3, as in scikit-learn (LogisticRegression)"),
        (HINGE, svm.SVC(kernel="linear", C=3, tol=1e-8), 1 / 6, "SVC"),
        (replace(HINGE, lam=0.02), svm.LinearSVC(loss="hinge", C=0.02, tol=1e-8, random_state=0), 25, "penalised"),
        (POISSON, linear_model.PoissonRegressor(alpha=3), 180, "(PoissonRegressor) and glmnet"),
        (cf.Spec(cf.Logistic(), intercept=True), linear_model.LogisticRegression(), 0.5, "default of C = 1"),
        (cf.Spec(cf.Poisson(), intercept=True), linear_model.PoissonRegressor(), 60, "default of alpha = 1"),
    ],
)
def test_a_librarys_convention_is_named(spec, model, lam, words):
    review = review_of(spec, model.fit(A, target(spec)))
    assert review.verdict == "suboptimal", review
    assert any(words in each.description and each.lam == pytest.approx(lam) for each in review.matches), review


def test_statsmodels_is_right_unless_the_classes_are_swapped():
    spec, (c, *x) = cf.Spec(cf.Logistic(), intercept=True), sm.Logit(LABELS == "ill", sm.add_constant(A)).fit().params
    assert cf.verify(spec, A, LABELS, x, intercept=c)
    assert "classes swapped" in cf.verify(spec, A, LABELS, -np.array(x), intercept=-c).summary


@pytest.mark.parametrize("loss", [cf.Logistic(), cf.Hinge(), cf.Poisson()])
def test_any_of_several_optima_may_be_rounded(loss):
    """With a constant column, the intercept can be anything."""
    spec, wide = cf.Spec(loss, intercept=True), np.c_[A, np.ones(len(A))]
    fit = cf.solve(spec, A, target(spec))
    x, c = np.round([*fit.coef, 5], 2), round(fit.intercept - 5, 2)
    assert cf.verify(spec, wide, target(spec), x, intercept=c, decimals=2)
    for wrong in c + 0.02, c - 0.02:
        review = cf.verify(spec, wide, target(spec), x, intercept=wrong, decimals=2, explain=False)
        assert review.verdict == "suboptimal"


def test_on_separated_classes_every_answer_can_be_improved():
    spec, labels = cf.Spec(cf.Logistic(), intercept=True), np.where(A[:, 0] > 0, "yes", "no")
    model = linear_model.LogisticRegression().fit(A, labels)
    review = cf.verify(spec, A, labels, model.coef_, intercept=model.intercept_)
    assert (review.verdict, review.fit) == ("suboptimal", None) and "separated" in review.summary
    assert "C = 1" in str(review.matches[0])
    found = cf.compare(spec, A, labels, solvers=["auto", "sklearn", "CLARABEL"])
    assert found["auto"].status == "no_optimum" and found["sklearn"].verdict == "suboptimal"
    assert "optimal" not in [row.verdict for row in found] and "no optimum" in str(found)


@pytest.mark.parametrize("spec", [LOGISTIC, replace(HINGE, standardize=True), POISSON])
def test_compare(spec):
    found = cf.compare(spec, A, target(spec), weights=W, solvers=["auto", "CLARABEL", "sklearn", "OSQP"], tol=1e-3)
    assert [row.verdict for row in found[:3]] == ["optimal"] * 3 and found.fit.spec == spec
    assert (found["OSQP"].status == "not_applicable") == (spec.loss != cf.Hinge())
