"""The `HIGHBAR` setting."""

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from highbar import Highbar

_FORM = 'Set it to the dotted path of your highbar.Highbar object: HIGHBAR = "shop.tracing.hb"'


def configured_highbar() -> Highbar:
    """Return the object that the setting names, or stop Django's start-up."""
    path = getattr(settings, "HIGHBAR", None)
    if not isinstance(path, str):
        problem = "missing" if path is None else f"a {type(path).__name__}, not text"
        raise ImproperlyConfigured(f"The HIGHBAR setting is {problem}. {_FORM}")
    try:
        hb = import_string(path)
    except (ImportError, TypeError, ValueError) as error:  # the last two: "..hb" and ".hb"
        raise ImproperlyConfigured(
            f"The HIGHBAR setting {path!r} cannot be imported ({error}). {_FORM}"
        ) from error
    if not isinstance(hb, Highbar):
        raise ImproperlyConfigured(
            f"The HIGHBAR setting {path!r} names a {type(hb).__name__}. {_FORM}"
        )
    return hb
