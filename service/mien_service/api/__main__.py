"""Print the OpenAPI document: `python -m mien_service.api > openapi/openapi.json`."""

import json

from mien_service.api.app import create_base_app

print(json.dumps(create_base_app().openapi(), indent=2))
