// The cubic-quintic oscillator by an explicit Runge-Kutta scheme, as fast as it will go.
// The compiler is given STAGES, the TABLEAU (its last row is the weights), the NODES, and
// FLIGHT: how many vectors advance together, so that no stage waits for the one before.

typedef double lanes __attribute__((vector_size(64), aligned(8)));
static const double a[STAGES + 1][STAGES] = TABLEAU, node[STAGES] = NODES;
#define EACH(i, n) _Pragma("GCC unroll 16") for (int i = 0; i < (n); i++)

// `p` is m, c, k, k3 and k5, each a row of `vectors` vectors.
void sums_of_squares(const lanes *p, long vectors, const double *u, const double *y,
                     long samples, double dt, long substeps, lanes *squares) {
  double h = dt / substeps, fraction = 1.0 / substeps, span[STAGES + 1][STAGES];
  EACH(s, STAGES + 1) EACH(r, s) span[s][r] = h * a[s][r];
  for (long first = 0; first < vectors; first += FLIGHT) {
    lanes lightness[FLIGHT], q[4][FLIGHT], z[FLIGHT], v[FLIGHT], sum[FLIGHT];
    EACH(f, FLIGHT) {
      lightness[f] = 1 / p[first + f];
      EACH(n, 4) q[n][f] = p[(n + 1) * vectors + first + f] * lightness[f];
      z[f] = v[f] = (lanes){0};
      sum[f] = z[f] + y[0] * y[0];
    }
    for (long i = 1; i < samples; i++) {
      for (long step = 0; step < substeps; step++) {
        lanes dz[STAGES][FLIGHT], dv[STAGES][FLIGHT];
        EACH(s, STAGES) {
          double force = u[i - 1] + (u[i] - u[i - 1]) * (step + node[s]) * fraction;
          EACH(f, FLIGHT) {
            lanes zs = z[f], vs = v[f];
            EACH(r, s) zs += span[s][r] * dz[r][f], vs += span[s][r] * dv[r][f];
            lanes z2 = zs * zs, stiffness = q[1][f] + z2 * (q[2][f] + z2 * q[3][f]);
            dz[s][f] = vs;
            dv[s][f] = force * lightness[f] - q[0][f] * vs - stiffness * zs;
          }
        }
        EACH(s, STAGES) EACH(f, FLIGHT) {
          z[f] += span[STAGES][s] * dz[s][f];
          v[f] += span[STAGES][s] * dv[s][f];
        }
      }
      EACH(f, FLIGHT) sum[f] += (z[f] - y[i]) * (z[f] - y[i]);
    }
    EACH(f, FLIGHT) squares[first + f] = sum[f];
  }
}
