"""The checker for cone programs: `optimality` judges a point, and `rays` a proof that there is no optimum."""
