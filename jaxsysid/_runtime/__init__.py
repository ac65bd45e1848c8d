"""What the process and the machine supply: cores, compiled code and files."""
