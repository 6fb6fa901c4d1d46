"""The HTML fragments and scripts of the web app. All HTML comes from templates that escape user text."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_environment = Environment(
    loader=FileSystemLoader(TEMPLATE_DIRECTORY), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def render_macro(name: str, *args: object, **kwargs: object) -> str:
    """Render the macro `name` of `views.html` with the given arguments."""
    macro = getattr(_environment.get_template("views.html").module, name)
    return str(macro(*args, **kwargs))


def read_script(name: str) -> str:
    return (TEMPLATE_DIRECTORY / f"{name}.js").read_text(encoding="utf-8")
