from hypothesis import given
from hypothesis import strategies as st

from spectral.evidence.identity import Identity, members_of
from spectral.text import slug

identities = st.builds(
    Identity,
    name=st.text().map(slug),
    revision=st.sampled_from(["", "step1000", "bfloat16", "quick", "limit3", "v1-abcdef", "refs-pr-1"]),
    tasks=st.just("") | st.text().map(lambda stem: f"{slug(stem)}-0a1b2c"),
    quick=st.booleans(),
    limit=st.none() | st.integers(1, 999),
    max_new_tokens=st.none() | st.integers(0, 999),
    precision=st.sampled_from(["", "float16", "bfloat16"]),
    format=st.sampled_from(["", "plain", "raw"]),
    twin=st.none() | st.integers(0, 9),
)


@given(identities, identities)
def test_a_key_gives_its_record_back(first, second):
    assert members_of(f"{first}+{second}") == (first, second)


def test_the_keys_that_users_have_stored_keep_their_meaning():
    key = "smolit135m@SVAMP-1a2b3c@quick@limit20@tokens8@bfloat16@plain"
    identity = Identity("smolit135m", "", "SVAMP-1a2b3c", True, 20, 8, "bfloat16", "plain")
    assert Identity.parse(key) == identity and str(identity) == key
    assert str(Identity("pythia160m", revision="step1000")) == "pythia160m@step1000"
