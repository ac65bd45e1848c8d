// Lotka-Volterra with the priors of posteriordb's hudson_lynx_hare-lotka_volterra.
functions {
  vector rate(real t, vector x, vector p) {
    return [(p[1] - p[2] * x[2]) * x[1], (p[4] * x[1] - p[3]) * x[2]]';
  }
  // Classical Runge-Kutta in scalars, which Stan differentiates faster than vectors.
  array[] vector march(vector start, int years, int substeps, vector p) {
    array[years] vector[2] path;
    real h = 1.0 / substeps;
    real a = h * p[1], b = h * p[2], c = h * p[3], d = h * p[4];
    real u = start[1], v = start[2];
    for (year in 1:years) {
      for (substep in 1:substeps) {
        real du1 = (a - b * v) * u, dv1 = (d * u - c) * v;
        real u2 = u + 0.5 * du1, v2 = v + 0.5 * dv1;
        real du2 = (a - b * v2) * u2, dv2 = (d * u2 - c) * v2;
        real u3 = u + 0.5 * du2, v3 = v + 0.5 * dv2;
        real du3 = (a - b * v3) * u3, dv3 = (d * u3 - c) * v3;
        real u4 = u + du3, v4 = v + dv3;
        u += (du1 + 2 * (du2 + du3) + (a - b * v4) * u4) / 6;
        v += (dv1 + 2 * (dv2 + dv3) + (d * u4 - c) * v4) / 6;
      }
      path[year] = [u, v]';
    }
    return path;
  }
}
data {
  int N;
  array[N] real ts;
  vector[2] y_init;
  array[N] vector[2] y;
  int<lower=0> substeps;  // a year; 0 for Stan's adaptive solver
}
parameters {
  vector<lower=0>[4] theta;
  vector<lower=0>[2] z_init;
  vector<lower=0>[2] sigma;
}
model {
  array[N] vector[2] z = substeps ? march(z_init, N, substeps, theta)
                         : ode_rk45_tol(rate, z_init, 0, ts, 1e-3, 1e-3, 500, theta);
  theta ~ normal([1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05]);
  z_init ~ lognormal(log(10), 1);
  sigma ~ lognormal(-1, 1);
  y_init ~ lognormal(log(z_init), sigma);
  for (species in 1:2) {
    y[:, species] ~ lognormal(log(z[:, species]), sigma[species]);
  }
}
