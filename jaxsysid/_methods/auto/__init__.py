"""The default method, whose engine the other methods start from."""
