"""HTTP routes. Function names are OpenAPI operation ids and must not change."""
