"""Tasks and figures in the terminal."""
