import re

import spectral


def test_the_package_lists_its_names_and_its_version():
    assert {*spectral.__all__, "__version__"} <= set(dir(spectral))
    assert re.fullmatch(r"\d+\.\d+\.\d+", spectral.__version__)


def test_every_public_name_is_documented():
    assert [name for name in spectral.__all__ if not getattr(spectral, name).__doc__] == []
