"""Other frameworks, by way of their OpenTelemetry spans."""

from tracefence.otel.processor import AgentLogProcessor

__all__ = ["AgentLogProcessor"]
