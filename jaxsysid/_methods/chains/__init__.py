"""Markov chain methods: one file for each kernel, on one shared run."""
