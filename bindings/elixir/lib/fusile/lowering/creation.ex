defmodule Fusile.Lowering.Creation do
  @moduledoc false

  import Fusile.Lowering.Ops

  def constant(%{type: {:c, bits}} = out, %{re: re, im: im}, device),
    do: op(:complex, for(x <- [re, im], do: constant(%{out | type: {:f, div(bits, 2)}}, x, device)))

  def constant(out, %{re: re}, device), do: constant(out, re, device)

  def constant(%{type: type, shape: shape}, number, device),
    do: op(:full, [shape, in_range(number, type), dtype(type), device: device])

  def iota(%{type: type, shape: shape}, nil, device) do
    line = op(:arange, [Tuple.product(shape), device: device])
    op(:reshape, [cast(line, type), shape])
  end

  def iota(%{shape: shape} = out, axis, device) do
    line = 1 |> Tuple.duplicate(tuple_size(shape)) |> put_elem(axis, elem(shape, axis))
    op(:broadcast_to, [iota(%{out | shape: line}, nil, device), shape])
  end

  def eye(%{type: type, shape: shape}, device) do
    [rows, columns] = shape |> Tuple.to_list() |> Enum.take(-2)
    matrix = op(:eye, [rows, columns: columns, dtype: dtype(type), device: device])
    op(:broadcast_to, [matrix, shape])
  end

  # Nx wraps a number that does not fit, where Fusile refuses it.
  defp in_range(number, _type) when is_atom(number), do: number
  defp in_range(number, {:u, bits}), do: Integer.mod(trunc(number), 2 ** bits)

  defp in_range(number, {:s, bits}),
    do: in_range(trunc(number) + 2 ** (bits - 1), {:u, bits}) - 2 ** (bits - 1)

  defp in_range(number, _type), do: number * 1.0
end
