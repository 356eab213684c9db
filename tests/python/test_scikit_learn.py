"""scikit-learn's Array API dispatch, which must be chosen before SciPy is imported."""

from isolated import run_isolated


def test_pca_runs_on_our_arrays() -> None:
    script = """
        import numpy as np
        import sklearn
        from sklearn.decomposition import PCA
        import einloom as el

        rng = np.random.default_rng(0)
        data = rng.normal(size=(60, 6)) * [9, 5, 3, 1, 1, 1] @ np.linalg.qr(rng.normal(size=(6, 6)))[0]
        for dtype, tolerance in [("float64", 1e-9), ("float32", 1e-4)]:
            for solver in ("full", "covariance_eigh", "randomized"):
                def fitted(x):
                    pca = PCA(3, svd_solver=solver, whiten=True, power_iteration_normalizer="QR", random_state=0)
                    reduced = pca.fit_transform(x)
                    return reduced, pca.inverse_transform(pca.transform(x)), pca.components_, pca.get_precision()

                expected = fitted(data)
                with sklearn.config_context(array_api_dispatch=True):
                    found = fitted(el.asarray(data.astype(dtype)))
                for ours, theirs in zip(found, expected):
                    assert isinstance(ours, el.Array) and ours.dtype.name == dtype
                    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * abs(theirs).max())
                print(solver)
    """
    assert run_isolated(script, SCIPY_ARRAY_API="1").split() == ["full", "covariance_eigh", "randomized"] * 2
