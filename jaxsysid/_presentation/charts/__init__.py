"""Each figure as plain data, which both matplotlib and the dashboard draw."""
