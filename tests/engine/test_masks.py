import numpy as np
import pytest
import torch
from planted import reference_alpha

import spectral

MASK = torch.tensor([[1] * 12, [0] * 5 + [1] * 7, [1, 1, 0, 1, 0, 0, 1, 1, 1, 1, 0, 0], [0] * 12])


def padded(layers):
    """(layers, batch, tokens, hidden), with NaN under the padding."""
    states = torch.randn(layers, *MASK.shape, 9, generator=torch.Generator().manual_seed(0))
    return states.masked_fill(MASK[..., None] == 0, torch.nan)


def expected(states):
    rows = [[x[kept == 1] for x, kept in zip(layer, MASK, strict=True)] for layer in states]
    return np.array([[reference_alpha(x.detach()) if len(x) else np.nan for x in layer] for layer in rows])


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_padding_is_left_out_in_every_layout(device, dtype):
    states, mask = padded(3).to(device, dtype).requires_grad_(), MASK.to(device)
    alpha = expected(states)
    for given, truth in [
        (states[0], alpha[0]),
        (states, alpha),
        (states.transpose(0, 1), alpha.T),
        (states.unbind(), alpha),
        (list(states), alpha),
    ]:
        np.testing.assert_allclose(spectral.fit_alpha(given, mask=mask).alpha.cpu(), truth, atol=1e-9)


def test_every_field_is_that_of_the_row_alone(device):
    states = padded(1)[0].to(device)
    fit = spectral.fit_alpha(states, mask=MASK.bool(), uncentred=True)
    alone = spectral.fit_alpha(states[1, 5:], uncentred=True)
    for name in ("r2", "rank", "effective_rank", "matrix_entropy", "uncentred_entropy"):
        assert getattr(fit, name)[1].item() == pytest.approx(getattr(alone, name).item())
    assert fit.singular_values[1].tolist() == pytest.approx([*alone.singular_values.tolist(), 0, 0, 0])
    assert fit.rank[3] == 0 and fit.uncentred_entropy[3].isnan()


def test_numpy_states_and_a_list_for_a_mask():
    states = padded(2)
    fit = spectral.fit_alpha(list(states.numpy()), mask=MASK.tolist())
    np.testing.assert_allclose(fit.alpha, expected(states), atol=1e-9)


def test_as_many_layers_as_rows_is_refused_until_the_batch_is_named():
    states = padded(len(MASK))
    with pytest.raises(spectral.SpectralError, match="either could be the mask's batch"):
        spectral.fit_alpha(states, mask=MASK)
    for alpha in (
        spectral.fit_alpha(states.unbind(), mask=MASK).alpha,
        spectral.fit_alpha(states, mask=MASK[None]).alpha,
        spectral.fit_alpha(states.transpose(0, 1), mask=MASK[:, None]).alpha.T,
    ):
        np.testing.assert_allclose(alpha, expected(states), atol=1e-9)


@pytest.mark.parametrize(
    ("states", "mask", "cause"),
    [
        (padded(1)[0], MASK[:, 1:], "does not fit"),
        (padded(1)[0], MASK[:1], "does not fit"),
        (padded(3), MASK[:2], "does not fit"),
        (padded(3).unbind(), MASK[:3], "does not fit"),
        (padded(3), MASK[:2, None], "does not fit"),
        (padded(3), (MASK - 1) * 1e9, "other values"),
        (padded(3), torch.ones_like(MASK), "NaN or infinite"),
        ((torch.ones(5, 4), torch.ones(5, 6)), None, "one shape"),
        ((padded(2).unbind(),) * 2, None, "for each step"),
    ],
)
def test_what_does_not_fit_is_refused(states, mask, cause):
    with pytest.raises(spectral.SpectralError, match=cause):
        spectral.fit_alpha(states, mask=mask)
