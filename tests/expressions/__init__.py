"""Short random expressions on edge values: what the algebraic rules of a driver's compiler rewrite."""
