defmodule Fusile.Lowering.LinAlg do
  @moduledoc false

  import Fusile.Lowering.Ops

  def triangular_solve(out, a, b, options) do
    {a, b} = {cast(a, out.type), cast(b, out.type)}
    a = if options[:transform_a] == :conjugate, do: op(:conj, [a]), else: a

    # `x a = b` is solved as its transpose.
    left? = options[:left_side]
    transposed? = if options[:transform_a] == :transpose, do: left?, else: not left?
    flip_sides? = not left? and rank(b) == rank(a)
    columns = as_columns(transposed(b, flip_sides?), a)
    upper? = options[:lower] == transposed?

    op(:solve_triangular, [transposed(a, transposed?), columns, upper: upper?])
    |> transposed(flip_sides?)
  end

  def solve(out, a, b, _), do: op(:solve, [cast(a, out.type), as_columns(cast(b, out.type), a)])
  def cholesky(out, a, _), do: op(:cholesky, [cast(a, out.type)])
  def determinant(out, a, _), do: op(:det, [cast(a, out.type)])
  def qr(out, a, %{mode: mode}), do: op_list(:qr, [cast(a, out.type), mode: mode])

  # Nx's `pinv` counts on zeros where a matrix lacks rank, so what is only rounding error becomes 0.
  def svd(out, a, %{full_matrices?: full?}) do
    [u, s, vt] = op_list(:svd, [cast(a, out.type), full_matrices: full?])
    epsilon = if type(s) == {:f, 64}, do: 2.0 ** -52, else: 2.0 ** -23
    noise = op(:multiply, [op(:narrow, [s, -1, 0, 1]), extent(s, -1) * epsilon])
    [u, op(:where, [op(:less, [s, noise]), 0, s]), vt]
  end

  # Nx gives the permutation as a matrix.
  def lu(out, a, _) do
    [order, l, u] = op_list(:lu, [cast(a, out.type)])
    rows = op(:expand_dims, [positions(extent(a, -1), a), 1])
    [op(:equal, [op(:expand_dims, [order, -2]), rows]), l, u]
  end

  # Nx has the eigenvalue of the greatest magnitude first.
  def eigh(out, a, _) do
    [values, vectors] = op_list(:eigh, [cast(a, out.type)])
    order = op(:flip, [op(:argsort, [op(:abs, [values]), -1]), -1])

    [
      op(:take_along_axis, [values, order, -1]),
      op(:take_along_axis, [vectors, op(:expand_dims, [order, -2]), -1])
    ]
  end

  defp as_columns(b, a), do: if(rank(b) < rank(a), do: op(:expand_dims, [b, -1]), else: b)

  defp transposed(x, true), do: op(:matrix_transpose, [x])
  defp transposed(x, false), do: x
end
