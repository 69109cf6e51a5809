if Code.ensure_loaded?(Nx) do
  defmodule Fusile.NxOpsTest do
    # Seeded cases of the ops that have many options, against Nx.BinaryBackend. The operands are
    # small whole numbers, so the results are exact.
    use ExUnit.Case, async: true

    @types [:u8, :s16, :s32, :u32, :s64, :f32, :f64]
    @rounds String.to_integer(System.get_env("FUSILE_TEST_ROUNDS", "6"))

    defp one(choices), do: Enum.random(choices)
    defp some(choices), do: Enum.take_random(choices, one(1..Enum.count(choices)))
    defp each(x, choices), do: for(_ <- Nx.axes(x), do: one(choices))
    defp extents(x), do: Tuple.to_list(Nx.shape(x))

    defp draw(extents, type \\ one(@types), range \\ 0..5) do
      numbers = for _ <- 1..Enum.product(extents), do: one(range)
      numbers |> Nx.tensor(type: type) |> Nx.reshape(List.to_tuple(extents))
    end

    defp draw, do: draw(for _ <- 1..one(1..3), do: one(3..5))

    # Each gives a function and its operands.
    defp case_of(:binary) do
      name = one(~w(add subtract multiply min max less equal logical_xor)a)
      x = draw()
      {&apply(Nx, name, [&1, &2]), [x, draw(Enum.take(extents(x), -1))]}
    end

    defp case_of(:reduction) do
      {name, x} = {one(~w(sum reduce_max reduce_min all any)a), draw()}
      options = [axes: Enum.sort(some(Nx.axes(x))), keep_axes: one([true, false])]
      {&apply(Nx, name, [&1, options]), [x]}
    end

    defp case_of(:order) do
      x = draw([3, 5], :f32, [1, 2, 2, -1, :nan, :infinity, :neg_infinity])
      options = [axis: one(0..1), direction: one([:asc, :desc]), stable: true]
      {&{Nx.sort(&1, options), Nx.argsort(&1, options), Nx.top_k(&1, k: 3)}, [x]}
    end

    defp case_of(:position) do
      x = draw()
      options = [axis: one([nil | Nx.axes(x)]), tie_break: one([:low, :high])]
      {&{Nx.argmax(&1, options), Nx.argmin(&1, options)}, [x]}
    end

    defp case_of(:cumulative) do
      {name, x} = {one(~w(cumulative_sum cumulative_min cumulative_max)a), draw()}
      options = [axis: one(Nx.axes(x)), reverse: one([true, false])]
      {&apply(Nx, name, [&1, options]), [x]}
    end

    defp case_of(:pad) do
      x = draw()
      widths = for _ <- Nx.axes(x), do: {one(-1..2), one(-1..2), one(0..2)}
      {&Nx.pad(&1, &2, widths), [x, draw([], Nx.type(x))]}
    end

    defp case_of(:slices) do
      x = draw()
      lengths = each(x, 1..3)
      strides = each(x, 1..2)
      starts = &for(axis <- Nx.axes(x), do: &1[axis])

      {&{Nx.slice(&1, starts.(&2), lengths, strides: strides), Nx.put_slice(&1, starts.(&2), &3)},
       [x, draw([Nx.rank(x)], :s32, -2..6), draw(lengths)]}
    end

    defp case_of(:indexed) do
      x = draw()
      axes = Enum.sort(some(Nx.axes(x)))
      updates = draw([4 | for(axis <- Nx.axes(x) -- axes, do: Nx.axis_size(x, axis))])

      {&{Nx.gather(&1, &2, axes: axes), Nx.indexed_add(&1, &2, &3, axes: axes),
        Nx.indexed_put(&1, &2, &3, axes: axes)}, [x, draw([4, length(axes)], :u8, 0..2), updates]}
    end

    defp case_of(:window) do
      {name, x} = {one(~w(window_sum window_max window_min)a), draw()}
      size = List.to_tuple(each(x, 1..2))
      padding = one([:valid, :same, each(x, [{0, 1}, {2, 0}])])
      options = [strides: each(x, 1..2), window_dilations: each(x, 1..2), padding: padding]
      {&apply(Nx, name, [&1, size, options]), [x]}
    end

    defp case_of(:fold) do
      x = draw([3, 4], one([:s32, :f32]))
      {axes, step} = {Enum.sort(some(0..1)), &Nx.subtract(Nx.multiply(&2, 2), &1)}
      {&{Nx.reduce(&1, 1, [axes: axes], step), Nx.window_reduce(&1, 1, {2, 3}, step)}, [x]}
    end

    defp case_of(:dot) do
      [axes_a, axes_b] = for _ <- 1..2, do: Enum.take_random(1..3, 2)
      {&Nx.dot(&1, axes_a, [0], &2, axes_b, [0]), [draw([2, 3, 3, 3]), draw([2, 3, 3, 3])]}
    end

    defp case_of(:conv) do
      space = for _ <- 1..one(1..3), do: 5
      by_axis = fn choices -> for _ <- space, do: one(choices) end
      {features, batches} = one([{1, 1}, {2, 1}, {1, 2}])
      order = Enum.shuffle(0..(length(space) + 1))

      options =
        [strides: by_axis.(1..2), padding: by_axis.([{0, 0}, {2, 1}, {-1, 3}])] ++
          [feature_group_size: features, batch_group_size: batches, output_permutation: order] ++
          [{one([:input_dilation, :kernel_dilation]), by_axis.(1..2)}]

      options = if options[:input_dilation], do: Keyword.delete(options, :strides), else: options
      kernel = draw([4, div(2, features) | by_axis.(1..2)], :f32)
      {&Nx.conv(&1, &2, options), [draw([4, 2 | space], :f32), kernel]}
    end

    defp case_of(:triangular_solve) do
      lower? = one([true, false])
      full = Nx.put_diagonal(draw([3, 3], :f64, 1..3), Nx.tensor([1, 2, 1]))
      a = if lower?, do: Nx.tril(full), else: Nx.triu(full)

      options = [
        lower: lower?,
        left_side: one([true, false]),
        transform_a: one([:none, :transpose])
      ]

      {&Nx.LinAlg.triangular_solve(&1, &2, options), [a, draw(one([[3], [3, 3]]), :f64)]}
    end

    defp plain(results) do
      for x <- Nx.Defn.Composite.flatten_list([results]),
          do: {Nx.type(x), Nx.shape(x), Nx.to_flat_list(x)}
    end

    for kind <-
          ~w(binary reduction order position cumulative pad slices indexed window fold dot conv)a ++
            [:triangular_solve],
        device <- ["cpu", "check:cuda"] do
      test "#{kind} on #{device}" do
        for round <- 1..@rounds do
          :rand.seed(:exsss, round)
          {fun, operands} = case_of(unquote(kind))
          expected = plain(apply(fun, operands))
          own = Enum.map(operands, &Nx.backend_copy(&1, {Fusile.Backend, device: unquote(device)}))
          assert {round, plain(apply(fun, own))} == {round, expected}
          compiled = Nx.Defn.jit_apply(fun, own, compiler: Fusile.Compiler)
          assert {round, plain(compiled)} == {round, expected}
        end
      end
    end
  end
end
