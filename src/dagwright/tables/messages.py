"""Option names in messages about reading data."""

from dagwright.spelling import format_option, format_python_option


def format_read_option(name: str, value: object) -> str:
    """Format an option of `read_data`. In Python, show the call, since no other function takes it."""
    text = format_option(name, value)
    return f"dw.read_data(data, {text})" if text == format_python_option(name, value) else text
