defmodule Fusile.Lowering.Layout do
  @moduledoc false

  import Fusile.Lowering.Ops

  def reshape(out, x), do: op(:reshape, [x, out.shape])
  def squeeze(out, x, _axes), do: reshape(out, x)
  def transpose(_out, x, order), do: op(:permute_dims, [x, order])
  def reverse(_out, x, axes), do: op(:flip, [x, axes])
  def concatenate(out, xs, axis), do: op(:concat, [Enum.map(xs, &cast(&1, out.type)), axis])
  def stack(out, xs, axis), do: op(:stack, [Enum.map(xs, &cast(&1, out.type)), axis])

  def broadcast(_out, x, shape, axes) do
    extents = Map.new(Enum.zip(axes, shape(x)))
    aligned = for axis <- 0..(tuple_size(shape) - 1)//1, do: Map.get(extents, axis, 1)
    op(:broadcast_to, [op(:reshape, [x, aligned]), shape])
  end

  def pad(out, x, value, widths), do: padded(cast(x, out.type), value, widths)

  @doc """
  `widths` has `{before, after, between}` for each axis, and a negative one crops. `value` is a
  number or a tensor.
  """
  def padded(x, value, widths) do
    cond do
      Enum.all?(widths, &(&1 == {0, 0, 0})) -> x
      is_reference(value) -> padded_by_tensor(x, value, widths)
      true -> x |> spread(value, widths) |> edged(value, widths)
    end
  end

  defp padded_by_tensor(x, value, widths) do
    inside = padded(op(:ones_like, [x, "bool"]), false, widths)
    op(:where, [inside, padded(x, false, widths), cast(value, type(x))])
  end

  # Each element gets an axis of its own to be padded along, so that all of it is read in place.
  defp spread(x, value, widths) do
    for {{_, _, between}, axis} <- Enum.with_index(widths), between > 0, reduce: x do
      x ->
        gaps = List.insert_at(List.duplicate([0, 0], rank(x)), axis + 1, [0, between])
        spaced = op(:pad, [op(:expand_dims, [x, axis + 1]), gaps, value: value])
        length = extent(x, axis) * (between + 1)
        line = op(:reshape, [spaced, List.replace_at(shape(x), axis, length)])
        op(:narrow, [line, axis, 0, length - between])
    end
  end

  defp edged(x, value, widths) do
    added = for {low, high, _} <- widths, do: [max(low, 0), max(high, 0)]
    kept = for {low, high, _} <- widths, do: [max(-low, 0), if(high < 0, do: high)]
    op(:slice, [op(:pad, [x, added, value: value]), kept])
  end
end
