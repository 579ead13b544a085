"""The MAT files of CWRU and MFPT, which people open one by one, in the plain form that the general reader expects."""

import re

_CWRU = re.compile(r"X(\d{3})(_(DE|FE|BA)_time|RPM)")


def tidied(variables: dict[str, object], stem: str) -> dict[str, object]:
    """The variables of a MAT file, which change only if they have the very names that one of the two uses."""
    # MFPT's `rate` is the shaft's, in Hz.
    if isinstance(inner := variables.get("bearing", variables), dict) and {"sr", "rate"} <= inner.keys():
        return {"speed_hz" if name == "rate" else name: value for name, value in inner.items()}
    # CWRU's files were saved from one workspace, so some hold another's data too, and one is named after another.
    found = {name: match for name in variables if (match := _CWRU.fullmatch(name))}
    own = {name: match for name, match in found.items() if int(match[1]) == int(re.sub(r"\D.*", "", stem) or -1)}
    kept = {"rpm" if match[2] == "RPM" else name: variables[name] for name, match in (own or found).items()}
    return {name: value for name, value in variables.items() if name not in found} | kept
