"""Other frameworks, by way of their OpenTelemetry spans."""

try:
    from tracefence.otel.processor import AgentLogProcessor
except ModuleNotFoundError as error:
    if (error.name or "").startswith("opentelemetry"):
        error.add_note("tracefence.otel needs the otel extra. In a checkout: pip install '.[otel]'")
    raise

__all__ = ["AgentLogProcessor"]
