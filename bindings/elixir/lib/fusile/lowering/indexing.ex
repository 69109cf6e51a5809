defmodule Fusile.Lowering.Indexing do
  @moduledoc false

  import Fusile.Lowering.Ops

  def slice(_out, x, starts, lengths, strides) do
    spans = starts |> clamped(x, lengths) |> Enum.zip(lengths) |> Enum.with_index()

    box =
      for {{start, length}, axis} <- spans, length < extent(x, axis), reduce: x do
        x -> op(:narrow, [x, axis, start, length])
      end

    op(:slice, [box, for(stride <- strides, do: [nil, nil, stride])])
  end

  def put_slice(out, x, starts, values) do
    lengths = shape(values)
    bounds = starts |> clamped(x, lengths) |> Enum.zip_with(lengths, &[&1, plus(&1, &2)])
    op(:slice_scatter, [cast(x, out.type), cast(values, out.type), bounds])
  end

  # Nx moves a slice that would overrun back inside.
  defp clamped(starts, x, lengths) do
    for {start, extent, length} <- Enum.zip([starts, shape(x), lengths]) do
      cond do
        length == extent -> 0
        is_integer(start) -> start |> max(0) |> min(extent - length)
        true -> op(:clip, [cast(start, {:s, 64}), 0, extent - length])
      end
    end
  end

  defp plus(start, length) when is_integer(start), do: start + length
  defp plus(start, length), do: op(:add, [start, length])

  for name <- [:take, :take_along_axis] do
    def unquote(name)(_out, x, indices, %{axis: axis}),
      do: op(unquote(name), [x, from_start(indices, extent(x, axis)), axis])
  end

  def gather(_out, x, indices, options) do
    {rows, at} = as_rows(to_front(x, options[:axes]), indices)
    op(:take, [rows, at, 0])
  end

  def indexed_add(out, x, at, values, options), do: update(:index_add, out, x, at, values, options)
  def indexed_put(out, x, at, values, options), do: update(:index_set, out, x, at, values, options)

  defp update(name, out, x, indices, values, options) do
    indexed = options[:axes] || axes(x)
    front = to_front(cast(x, out.type), indexed)
    {rows, at} = as_rows(front, indices)
    updated = op(name, [rows, at, cast(values, out.type), 0])
    unpermute(op(:reshape, [updated, shape(front)]), indexed ++ (axes(x) -- indexed))
  end

  # The last axis of `indices` has coordinates along the first axes of `x`. This merges those axes.
  defp as_rows(x, indices) do
    {extents, others} = Enum.split(shape(x), extent(indices, -1))
    coordinates = Enum.zip_with(op_list(:unstack, [indices, -1]), extents, &from_start/2)
    {op(:reshape, [x, [Enum.product(extents) | others]]), row_number(coordinates, extents)}
  end

  defp row_number([only], _extents), do: only

  # Each coordinate is looked up by itself, or one that is out of range could reach another row.
  defp row_number(coordinates, extents) do
    [first | others] = Enum.zip_with(coordinates, extents, &op(:take, [positions(&2, &1), &1, 0]))

    Enum.zip_reduce(others, tl(extents), first, fn at, extent, row ->
      op(:add, [op(:multiply, [row, extent]), at])
    end)
  end

  # Fusile counts a negative index from the end. In Nx it is out of range, so it is moved further
  # out.
  defp from_start(indices, extent) do
    at = cast(indices, {:s, 64})
    op(:where, [op(:less, [at, 0]), op(:subtract, [at, extent]), at])
  end
end
