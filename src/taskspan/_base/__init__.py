"""Plain functions and values that know nothing of the SDK or of OpenTelemetry."""
