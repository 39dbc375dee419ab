"""Base classes for the options and results of all pipelines."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from mien.core.errors import MienError


class Record(BaseModel):
    """A result, or a part of one. Attribute docstrings become its documentation."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class Options(Record):
    """A pipeline's options. Each field is a keyword, a form field and a flag of the command."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Validate `values`. Raises one `MienError` (`invalid_option`) that lists all errors."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise MienError("invalid_option", format_validation_error(error)) from None


def format_validation_error(error: ValidationError) -> str:
    """Return `field: message` for each validation failure, joined by semicolons."""
    messages = []
    for failure in error.errors():
        text = failure["msg"].removeprefix("Value error, ")
        if failure["type"] == "extra_forbidden":
            text = "there is no such option"
        messages.append(f"{failure['loc'][0]}: {text}" if failure["loc"] else text)
    return "; ".join(messages)
