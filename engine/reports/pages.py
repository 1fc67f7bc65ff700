"""The templates in this folder, with users' text escaped."""

from pathlib import Path

import jinja2

from engine.files import staged

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("engine.reports"), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
_TEMPLATES.filters["percent"] = "{:.1%}".format
_TEMPLATES.filters["grouped"] = "{:,}".format


def write_page(template: str, path: Path, **values: object) -> None:
    with staged(path) as scratch:
        scratch.write_text(_TEMPLATES.get_template(template).render(values), encoding="utf-8")
