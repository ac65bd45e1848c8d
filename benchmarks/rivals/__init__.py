"""The parts of `benchmarks/speed.py`.

Each `with_*.py` drives one library; `kernels.py` and `compilations.py` measure jaxsysid
itself. A driver is a function of `(problem, **settings)` that returns `run(seed)`, which
returns a dict. It runs in a process of its own, often in another environment, so a
problem is plain data. `studies.py` lists the drivers, and `cases.py` the problems.
"""
