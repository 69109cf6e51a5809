defmodule Fusile.Lowering.Reductions do
  @moduledoc false
  # Reductions, scans and sorts.

  import Fusile.Error, only: [ok!: 1]
  import Fusile.Lowering.Ops
  alias Fusile.Graph

  def all(_out, x, options), do: op(:all, [x, options[:axes]])
  def any(_out, x, options), do: op(:any, [x, options[:axes]])

  for {name, op} <- [sum: :sum, product: :prod, reduce_max: :max, reduce_min: :min] do
    def unquote(name)(out, x, options), do: op(unquote(op), [cast(x, out.type), options[:axes]])
  end

  for name <- [:argmax, :argmin] do
    def unquote(name)(_out, x, options),
      do: winner(unquote(name), x, options[:axis], options[:tie_break])
  end

  @doc "Where `:argmax` or `:argmin` finds its first (`:low`) or last (`:high`) winner."
  def winner(name, x, nil, tie), do: winner(name, op(:reshape, [x, [-1]]), 0, tie)
  def winner(name, x, axis, :low), do: op(name, [x, axis])

  def winner(name, x, axis, :high),
    do: op(:subtract, [extent(x, axis) - 1, op(name, [flip(x, axis), axis])])

  def reduce(out, x, initial, options, fun) do
    reduced = Enum.sort(options[:axes] || axes(x))
    fold(op(:reshape, [to_front(x, reduced), [-1, Tuple.product(out.shape)]]), initial, out, fun)
  end

  @doc """
  Folds each column of a matrix with `fun.(element, accumulator)`, which is traced on scalars. It
  goes in order, since Nx's users may count on that with a function that is not associative.
  """
  def fold(columns, initial, %{type: type}, fun) do
    [steps, count] = shape(columns)
    scalar = %{type: type, shape: []}
    step = ok!(Graph.trace([scalar, scalar], fn [sum, x] -> [cast(fun.(x, sum), type)] end))
    loop = step |> Graph.vmap([0, 1], count) |> ok!() |> Graph.scan(1, steps) |> ok!()
    first = op(:broadcast_to, [cast(initial, type), [count]])
    hd(ok!(Graph.run(loop, [first, cast(columns, type)])))
  end

  for name <- [:cumulative_sum, :cumulative_prod, :cumulative_min, :cumulative_max] do
    def unquote(name)(_out, x, %{axis: axis, reverse: reverse?}) do
      if reverse?,
        do: flip(op(unquote(name), [flip(x, axis), axis]), axis),
        else: op(unquote(name), [x, axis])
    end
  end

  # To Nx NaN is the greatest number, while Fusile puts it last in either direction. So a descending
  # sort is an ascending one between two flips, which is stable too.
  def sort(_out, x, options) do
    axis = options[:axis]

    case options[:direction] do
      :asc -> op(:sort, [x, axis])
      :desc -> flip(op(:sort, [flip(x, axis), axis]), axis)
    end
  end

  def argsort(_out, x, options) do
    axis = options[:axis]

    case options[:direction] do
      :asc -> op(:argsort, [x, axis])
      :desc -> op(:subtract, [extent(x, axis) - 1, flip(op(:argsort, [flip(x, axis), axis]), axis)])
    end
  end

  def top_k(_out, x, %{k: k}) do
    [_, indices] = op_list(:top_k, [sort_keys(x, type(x)), k])
    [op(:take_along_axis, [x, indices, -1]), indices]
  end

  # Integers in the order of the floats, with NaN above infinity.
  defp sort_keys(x, {kind, bits}) when kind in [:f, :bf] do
    size = op(:bitcast, [op(:abs, [x]), dtype({:s, bits})])
    signed = op(:where, [op(:less, [x, 0]), op(:negative, [size]), size])
    op(:where, [op(:isnan, [x]), 2 ** (bits - 1) - 1, signed])
  end

  defp sort_keys(x, _type), do: x

  defp flip(x, axis), do: op(:flip, [x, axis])
end
