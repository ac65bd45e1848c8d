"""The peers' likelihood, written once for numba and for `lax.scan`.

The model is m z'' + c z' + k z + k3 z^3 + k5 z^5 = u from rest, by classical Runge-Kutta,
with Gaussian noise. A point holds `problem["names"]`, the last of which is sigma, as its
logarithm; the prior is then uniform. Terms that a problem lacks are not computed.
"""

import numpy as np

TERMS = ("m", "c", "k", "k3", "k5")
# For a response that blows up. Some samplers turn -inf into NaN.
FLOOR = -1e30


def box(problem):
    """The prior's lower and upper corners."""
    return np.array(problem["low"]), np.array(problem["high"])


def schedule(problem):
    """A row for each step: the force at its start, middle and end, then the measured
    output and whether there is one."""
    u, substeps = np.array(problem["u"]), problem["substeps"]
    rise = np.diff(u) * (problem["hold"] == "linear")
    reach = (np.arange(substeps)[:, None] + [0, 0.5, 1]) / substeps
    rows = np.zeros((len(rise), substeps, 5))
    rows[..., :3] = u[:-1, None, None] + rise[:, None, None] * reach
    rows[:, -1, 3], rows[:, -1, 4] = problem["y"][1:], 1
    return rows.reshape(-1, 5)


def formulas(problem):
    """`step` adds a step to (z, v, sum of squares); `score` makes a log likelihood."""
    h, names = problem["dt"] / problem["substeps"], problem["names"]
    massive, cubic, quintic = (name in names for name in ("m", "k3", "k5"))
    first, samples = problem["y"][0] ** 2, len(problem["y"])

    def step(z, v, squares, row, p):
        m, c, k, k3, k5 = p

        def rate(z, v, u):
            hardening = k3 + k5 * z * z if quintic else k3
            force = u - c * v - z * (k + hardening * z * z if cubic else k)
            return force * (1 / m) if massive else force

        a1 = rate(z, v, row[0])
        v2 = v + h / 2 * a1
        a2 = rate(z + h / 2 * v, v2, row[1])
        v3 = v + h / 2 * a2
        a3 = rate(z + h / 2 * v2, v3, row[1])
        v4 = v + h * a3
        a4 = rate(z + h * v3, v4, row[2])
        z = z + h / 6 * (v + 2 * (v2 + v3) + v4)
        v = v + h / 6 * (a1 + 2 * (a2 + a3) + a4)
        return z, v, squares + row[4] * (z - row[3]) ** 2

    def score(squares, log_sigma):
        misfit = (first + squares) * np.e ** (-2 * log_sigma)
        return -misfit / 2 - samples * (log_sigma + np.log(2 * np.pi) / 2)

    return step, score


def columns(problem):
    """Where a point holds each term. One that it lacks gets a column that goes unused."""
    return tuple(problem["names"].index(n) if n in problem["names"] else 0 for n in TERMS)


def in_jax(problem):
    """The log likelihood of one point."""
    import jax
    import jax.numpy as jnp

    (step, score), rows, places = formulas(problem), schedule(problem), columns(problem)

    def log_likelihood(x):
        p = [x[i] for i in places]
        end, _ = jax.lax.scan(lambda s, row: (step(*s, row, p), None), (0.0,) * 3, rows)
        return jnp.fmax(score(end[2], x[-1]), FLOOR)

    return log_likelihood


class InNumba:
    """The log likelihood of one point, or of rows of points. It counts `simulations`.

    It keeps to one core. Its users ask for 256 points or fewer at a time, and spend
    nearly all of their time elsewhere, so threads would only add to the compilation.
    """

    def __init__(self, problem, vectorised):
        import numba

        jit = numba.njit(fastmath={"contract", "reassoc"}, error_model="numpy")
        step, self.score = formulas(problem)
        step, rows = jit(step), schedule(problem)
        m, c, k, k3, k5 = columns(problem)

        def one(x):
            z = v = squares = 0.0
            for row in rows:
                z, v, squares = step(z, v, squares, row, (x[m], x[c], x[k], x[k3], x[k5]))
            return squares

        def many(x, z, v, squares):
            for r in rows:
                row = r[0], r[1], r[2], r[3], r[4]
                for i in range(len(z)):
                    p = x[m, i], x[c, i], x[k, i], x[k3, i], x[k5, i]
                    z[i], v[i], squares[i] = step(z[i], v[i], squares[i], row, p)

        low, self.kernel = box(problem)[0], jit(many if vectorised else one)
        self.simulations = 0
        self(np.array([low, low]) if vectorised else low)
        self.simulations = 0

    def __call__(self, x):
        if x.ndim == 1:
            self.simulations += 1
            return max(FLOOR, self.score(self.kernel(x), x[-1]))
        self.simulations += len(x)
        # Padded to whole vectors, as a remainder would go one trajectory at a time.
        padded = np.pad(x.astype(float), ((0, -len(x) % 16), (0, 0)), "edge")
        state = np.zeros((3, len(padded)))
        self.kernel(np.ascontiguousarray(padded.T), *state)
        with np.errstate(over="ignore"):
            return np.fmax(self.score(state[2, : len(x)], x[:, -1]), FLOOR)


def answer(problem, points, weights, **rest):
    """A run's result: the moments of weighted points, by name, and the `rest`."""
    values = np.column_stack([points[:, :-1], np.exp(points[:, -1])])
    mean = np.average(values, 0, weights)
    sd = np.sqrt(np.average((values - mean) ** 2, 0, weights))
    return rest | {
        "mean": dict(zip(problem["names"], mean, strict=True)),
        "sd": dict(zip(problem["names"], sd, strict=True)),
    }
