"""The augmented Lagrangian method, with semismooth Newton steps.

Each round fixes alpha and penalties sigma, and minimises over (w, b) a smooth convex function of
the shortfalls ``u = h - t``, whose gradient is

    g_w = w - sum a y x,    g_b = q - sum a e,    where a = prox(alpha + sigma u).

Then a becomes the next alpha, and sigma grows. Only the active rows, where the prox is not flat,
enter the Newton matrix. See Yan and Li, "An efficient augmented Lagrangian method for support
vector machine" (arXiv:1912.06800).

Once the active set stops changing, a round is one step of iterative refinement on its KKT
equations: the method converges to rounding error by itself, it needs no independence among the
active rows, and the zeros that it leaves in alpha are exact.

u and g are only ever updated, never recomputed. Their errors thus shrink with the steps, which
allows a very large sigma; and a row can be left out of a round at no cost, because its
share of the gradient is already in g.
"""
