"""Black-box models that predict each output from earlier outputs and inputs."""
