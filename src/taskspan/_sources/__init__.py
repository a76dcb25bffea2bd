"""Where calls come from. Each source turns what an SDK does into records."""
