# The doctests of Nx 0.13.1 whose printed results are not Fusile's, by ExUnit's numbers for them.
# docs/elixir.md explains each group.
[
  last_digit_of_a_function: [
    {"Nx.acosh/1", [467]},
    {"Nx.asin/1", [468]},
    {"Nx.atan2/2", [331]},
    {"Nx.atanh/1", [448, 471]},
    {"Nx.cosh/1", [451, 474]},
    {"Nx.erf/1", [452, 475]},
    {"Nx.erfc/1", [477]},
    {"Nx.exp/1", [455, 478]},
    {"Nx.expm1/1", [456, 479]},
    {"Nx.log/1", [488]},
    {"Nx.log1p/1", [480]},
    {"Nx.tan/1", [463, 486]},
    {"Nx.tanh/1", [464, 487]}
  ],
  approximate_in_nx: [{"Nx.erf_inv/1", [453, 476]}],
  last_digit_of_a_draw: [
    {"Nx.Random.gumbel/2", [31]},
    {"Nx.Random.multivariate_normal/4", [21, 23]},
    {"Nx.Random.normal/4", [16, 18, 19]}
  ],
  rounding_of_another_algorithm: [
    {"Nx.LinAlg.cholesky/1", [3, 4, 7]},
    {"Nx.LinAlg.determinant/1", [93, 94, 95]},
    {"Nx.LinAlg.eigh/2", [71, 72]},
    {"Nx.LinAlg.least_squares/3", [106, 107, 108]},
    {"Nx.LinAlg.lu/1", [77, 79, 80]},
    {"Nx.LinAlg.matrix_power/2", [87]},
    {"Nx.LinAlg.pinv/2", [67]},
    {"Nx.LinAlg.solve/2", [46]},
    {"Nx.LinAlg.triangular_solve/3", [26, 29]}
  ],
  sign_of_zero: [{"Nx.LinAlg.determinant/1", [100]}, {"Nx.LinAlg.svd/2", [74, 75, 76]}],
  other_valid_factors: [{"Nx.LinAlg.eigh/2", [70]}, {"Nx.LinAlg.qr/2", [58]}],
  singular_matrix: [{"Nx.LinAlg.triangular_solve/3", [40]}]
]
