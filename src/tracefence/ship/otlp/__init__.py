"""The log as OpenTelemetry spans, sent over OTLP/HTTP."""
