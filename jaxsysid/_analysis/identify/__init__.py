"""From a record alone to its equation of motion."""
