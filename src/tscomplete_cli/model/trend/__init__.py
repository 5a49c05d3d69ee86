"""The low-rank trend estimator of Alquier, Marie and Rosier (2021): Θ = U V Λ, their equation (5).

`estimate_trend` is the entry point. It selects the basis, computes the sufficient statistics in one
pass over the panel, selects the rank, factorizes, and applies any constraints.

Every docstring in this package uses these symbols:

    d, T, n   the numbers of series, steps and observations
    Λ         the basis, shape (τ, T): τ known functions of time
    U, V      the loadings, shape (d, k), and the factors, shape (k, τ), at rank k
    y_j       series j, shape (T,), with 0 where it is missing
    o_j       its observation indicator, shape (T,): 1.0 where observed, 0.0 where missing
    x_j       its basis coefficients u_j V, shape (τ,)
    b_j       its projection Λ y_j, shape (τ,)
    G_j       its Gram matrix Λ diag(o_j) Λᵀ, shape (τ, τ)
    B, w_j    the nodes, shape (τ, M), and node weights, shape (M,), with G_j = B diag(w_j) Bᵀ
    σ_j²      its noise variance

A constant marked as a judgement has no derivation and no recorded tuning.
"""
