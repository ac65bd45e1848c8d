site_name: jaxsysid
site_description: Bayesian identification of nonlinear dynamical systems
theme:
  name: readthedocs
nav:
  - Quick start: index.md
  - Writing a model: models.md
  - The model library: library.md
  - Choosing a method: methods.md
  - Likelihood-free methods: abc.md
  - Noise and real data: noise.md
  - Reading the results: results.md
  - Finding the equation: identify.md
  - Files: files.md
  - Dashboard and command line: dashboard.md
  - Scaling up: scaling.md
  - Benchmarks: benchmarks.md
  - API: api.md
  - The papers' equations: equations.md
  - Architecture: architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
