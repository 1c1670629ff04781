"""The log in Elasticsearch or OpenSearch. Every request is one that both of them document."""
