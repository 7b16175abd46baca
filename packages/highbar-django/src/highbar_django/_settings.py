"""The `HIGHBAR` and `HIGHBAR_EXCLUDE` settings."""

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from highbar import Highbar, http


def configured_highbar() -> Highbar:
    """Return the object that the setting names. A wrong setting stops Django's start-up."""
    path = getattr(settings, "HIGHBAR", None)
    if path is None:
        raise _setting_error("is missing")
    if not isinstance(path, str):
        raise _setting_error(f"is a {type(path).__name__}, not text")
    try:
        hb = import_string(path)
    except (ImportError, TypeError, ValueError) as error:
        # "..hb" raises TypeError, and ".hb" raises ValueError.
        raise _setting_error(f"{path!r} cannot be imported ({error})") from error
    if not isinstance(hb, Highbar):
        raise _setting_error(f"{path!r} names a {type(hb).__name__}")
    return hb


def excluded_paths() -> frozenset[str]:
    try:
        return http.read_exclude(getattr(settings, "HIGHBAR_EXCLUDE", ()))
    except (TypeError, ValueError) as error:
        raise ImproperlyConfigured(f"The HIGHBAR_EXCLUDE setting is wrong: {error}") from error


def _setting_error(problem: str) -> ImproperlyConfigured:
    return ImproperlyConfigured(
        f"The HIGHBAR setting {problem}. "
        'Set it to the dotted path of your highbar.Highbar object: HIGHBAR = "shop.tracing.hb"'
    )
