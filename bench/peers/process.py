"""scikit-learn's Gaussian process, with the default kernel of package gp."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from tuned import Array

Objective = Callable[[Array], tuple[float, Array]]


class Learner:
    """Learns from a table whose last column is the target, and whose last rows are kept for the test."""

    def __init__(self, table: Array, tested: int) -> None:
        train, self.test = table[:-tested], table[-tested:]
        self.x, self.mean = train[:, :-1], train[:, -1].mean()
        self.y, self.evaluations = train[:, -1] - self.mean, 0
        v, sd = self.y.var(), self.x.std(axis=0)
        lengths = Matern(np.sqrt(len(sd)) * sd, np.outer(sd, (1e-5, 1e5)), nu=2.5)
        kernel = ConstantKernel(v, (1e-6 * v, 1e6 * v)) * lengths + WhiteKernel(v / 10, (1e-6 * v, 1e6 * v))
        self.model = GaussianProcessRegressor(kernel, optimizer=self.search, copy_X_train=False)

    def search(self, objective: Objective, start: Array, bounds: Array) -> tuple[Array, float]:
        """The regressor's own search, which does not say how many evaluations it took."""
        found = minimize(objective, start, method="L-BFGS-B", jac=True, bounds=bounds)
        self.evaluations = found.nfev
        return found.x, found.fun

    def fit(self) -> None:
        self.model.fit(self.x, self.y)

    def digest(self) -> list[float]:
        """Return the log likelihood, the share of test targets in their 95% intervals, and the evaluations."""
        mean, deviation = self.model.predict(self.test[:, :-1], return_std=True)
        covered = abs(self.test[:, -1] - self.mean - mean) <= norm.ppf(0.975) * deviation
        return [self.model.log_marginal_likelihood_value_, covered.mean(), self.evaluations]
