defmodule Fusile.Lowering.Windows do
  @moduledoc false
  # Each is a reduction of a view of all the windows, which Fusile runs as a sliding window.

  import Fusile.Lowering.Ops
  alias Fusile.Lowering.{Layout, Reductions}

  def window_sum(out, x, size, options), do: pool(:sum, out, x, 0, size, options)
  def window_product(out, x, size, options), do: pool(:prod, out, x, 1, size, options)
  def window_max(out, x, size, options), do: pool(:max, out, x, least(out.type), size, options)
  def window_min(out, x, size, options), do: pool(:min, out, x, greatest(out.type), size, options)

  defp pool(name, out, x, identity, size, options),
    do: op(name, [windows(cast(x, out.type), identity, size, options), window_axes(x)])

  def window_reduce(out, x, initial, size, options, fun) do
    rows = as_rows(cast(x, out.type), initial, size, options)
    Reductions.fold(op(:matrix_transpose, [rows]), initial, out, fun)
  end

  def window_scatter_max(out, x, source, initial, size, options),
    do: scatter(:argmax, least(type(x)), out, x, source, initial, size, options)

  def window_scatter_min(out, x, source, initial, size, options),
    do: scatter(:argmin, greatest(type(x)), out, x, source, initial, size, options)

  # Adds each of `source` at the winner of its window. The padding's place is past the end.
  defp scatter(name, identity, out, x, source, initial, size, options) do
    count = Tuple.product(out.shape)
    places = as_rows(op(:reshape, [positions(count, x), out.shape]), count, size, options)
    winners = Reductions.winner(name, as_rows(x, identity, size, options), 1, :high)
    at = op(:take_along_axis, [places, op(:expand_dims, [winners, 1]), 1])
    base = op(:broadcast_to, [cast(initial, out.type), [count]])
    values = op(:reshape, [cast(source, out.type), shape(at)])
    op(:index_add, [base, at, values, 0, mode: :fill])
  end

  defp as_rows(x, padding, size, options),
    do: op(:reshape, [windows(x, padding, size, options), [-1, Tuple.product(size)]])

  # The axes of the result, and then those of a window.
  defp windows(x, padding, size, options) do
    dilations = options[:window_dilations] || List.duplicate(1, rank(x))
    padded = Layout.padded(x, padding, for({low, high} <- options[:padding], do: {low, high, 0}))

    all =
      for {dilation, axis} <- Enum.with_index(dilations), reduce: padded do
        x -> op(:sliding_window_view, [x, (elem(size, axis) - 1) * dilation + 1, axis])
      end

    op(:slice, [all, for(step <- options[:strides] ++ dilations, do: [nil, nil, step])])
  end

  defp window_axes(x), do: Enum.map(axes(x), &(&1 + rank(x)))

  defp least({:u, _}), do: 0
  defp least({:s, bits}), do: -(2 ** (bits - 1))
  defp least(_), do: :neg_infinity

  defp greatest({:u, bits}), do: 2 ** bits - 1
  defp greatest({:s, bits}), do: 2 ** (bits - 1) - 1
  defp greatest(_), do: :infinity
end
