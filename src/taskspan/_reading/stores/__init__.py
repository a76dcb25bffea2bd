"""Where traces are kept: files, Jaeger and Tempo."""
