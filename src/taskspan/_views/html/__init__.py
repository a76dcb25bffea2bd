"""Tasks and figures as HTML pages."""
