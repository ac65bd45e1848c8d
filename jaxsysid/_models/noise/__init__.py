"""How measurements scatter about a simulated response."""
