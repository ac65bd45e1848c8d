"""Sequential Monte Carlo, and the importance sampling that ends it."""
