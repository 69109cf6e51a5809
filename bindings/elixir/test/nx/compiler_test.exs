if Code.ensure_loaded?(Nx) do
  Code.require_file("../../examples/mlp.exs", __DIR__)

  defmodule Fusile.CompilerTest do
    # Not async: training on the check device keeps a dirty scheduler from the other tests for long.
    use ExUnit.Case
    import Nx.Defn
    alias Fusile.{Backend, Graph, Native}

    defn collatz(n) do
      {_, steps} =
        while {n, steps = 0}, n > 1 do
          {if(rem(n, 2) == 0, do: div(n, 2), else: 3 * n + 1), steps + 1}
        end

      steps
    end

    defn piecewise(x) do
      shared = Nx.sum(x * x)

      cond do
        shared < 1 -> shared * 2
        shared < 10 -> Nx.sum(x) + shared
        true -> Nx.product(x)
      end
    end

    defn slope_of_piecewise(x), do: value_and_grad(x, &piecewise/1)

    # Two branches share a lookup that must not run unless one of them does.
    defn guarded(table, i) do
      entry = Nx.take(table, i)
      if(i < 3, do: entry, else: -1) + if(i < 2, do: entry * 10, else: 0)
    end

    defn chain(x), do: repeated(x, 24)

    deftransformp repeated(x, count) do
      Enum.reduce(1..count, x, fn k, x -> either(x, k) end)
    end

    defnp either(x, k), do: if(rem(Nx.tensor(7) + k * Nx.iota({}), 2) == 1, do: x + 1, else: x * 2)

    defn fill(rows) do
      while rows, i <- 1..3 do
        Nx.put_slice(rows, [i, 0], Nx.new_axis(rows[i - 1] * 2, 0))
      end
    end

    defn watched(x), do: hook(x * 2, :doubled) + 1

    defp numbers(results),
      do: Enum.map(Nx.Defn.Composite.flatten_list([results]), &Nx.to_flat_list/1)

    defp assert_close(found, expected) do
      for {x, y} <- Enum.zip(List.flatten(numbers(found)), List.flatten(numbers(expected))),
          do: assert_in_delta(x, y, 1.0e-4)
    end

    defp device(tensor), do: elem(Native.device(Backend.to_native(tensor)), 1)

    for device <- ["cpu", "check:cuda"] do
      describe "on #{device}" do
        @options [compiler: Fusile.Compiler, device: device]

        test "a cond inside a while" do
          steps = jit_apply(&collatz/1, [27], @options)
          assert {Nx.to_number(steps), device(steps)} == {111, unquote(device)}
        end

        test "each clause of a cond, and its gradient" do
          for x <- [Nx.f32([0.5, 0.25]), Nx.f32([1, 2]), Nx.f32([3, 4])] do
            assert numbers(jit_apply(&slope_of_piecewise/1, [x], @options)) ==
                     numbers(slope_of_piecewise(x))
          end
        end

        test "a branch that is not taken does not run" do
          lookup = jit(&guarded/2, @options)
          table = Nx.tensor([5, 6, 7])
          assert for(i <- [1, 2, 9], do: Nx.to_number(lookup.(table, i))) == [66, 7, -1]
        end

        test "a chain of branches is traced once" do
          assert Nx.to_number(jit_apply(&chain/1, [1], @options)) == 25
        end

        test "a loop writes at its counter" do
          assert numbers(jit_apply(&fill/1, [Nx.broadcast(1, {4, 1})], @options)) == [[1, 2, 4, 8]]
        end

        test "a function without arguments" do
          x = jit_apply(fn -> Nx.iota({3}) end, [], @options)
          assert {Nx.to_list(x), device(x)} == {[0, 1, 2], unquote(device)}
        end

        test "an MLP takes the steps that it takes under Nx's evaluator" do
          model = MLP.init(Nx.Random.key(1), inputs: 6, hidden: 8, classes: 3)
          {images, _} = Nx.Random.randint(Nx.Random.key(2), 0, 255, shape: {5, 4, 6}, type: :u8)
          arguments = [model, images, Nx.remainder(Nx.iota({5, 4}), 3), 0.1]
          assert_close(jit_apply(&MLP.epoch/4, arguments, @options), apply(MLP, :epoch, arguments))
        end
      end
    end

    # The check device interprets its kernels, so it gets few images, and is asked to learn those.
    for {device, count, epochs, part, least} <-
          [{"cpu", 60_000, 1, "t10k", 0.8}, {"check:cuda", 200, 5, "train", 0.8}] do
      @tag timeout: :infinity
      test "the MLP learns Fashion-MNIST on #{device}" do
        Nx.default_backend({Backend, device: unquote(device)})
        Nx.Defn.default_options(compiler: Fusile.Compiler)

        first = fn {x, y} ->
          for z <- [x, y], do: z[0..(min(unquote(count), elem(y.shape, 0)) - 1)]
        end

        {images, labels} = MLP.in_batches(List.to_tuple(first.(MLP.fashion_mnist("train"))), 50)

        model =
          for _ <- 1..unquote(epochs), reduce: MLP.init(Nx.Random.key(0)) do
            model -> elem(MLP.epoch(model, images, labels, 0.05), 0)
          end

        [images, labels] = first.(MLP.fashion_mnist(unquote(part)))
        assert device(model.w1) == unquote(device)
        assert Nx.to_number(MLP.accuracy(model, images, labels)) > unquote(least)
      end
    end

    test "a function is traced once for each signature" do
      test = self()
      double = jit(&(send(test, :traced) && Nx.multiply(&1, 2)), compiler: Fusile.Compiler)
      assert numbers({double.(1), double.(2), double.(1.5)}) == [[2], [4], [3]]
      assert Process.info(test, :message_queue_len) == {:message_queue_len, 2}
    end

    test "it runs where its arguments are, and reads only those that it uses" do
      x = Nx.tensor([1, 2], backend: {Backend, device: "check:cuda"})
      unused = Nx.template({2}, :f32)
      y = jit_apply(fn _, x, k -> Nx.multiply(x, k) end, [unused, x, 3], compiler: Fusile.Compiler)
      assert {Nx.to_list(y), device(y)} == {[3, 6], "check:cuda"}
    end

    test "a serving runs on it" do
      serving = Nx.Serving.jit(&Nx.multiply(&1, 2), compiler: Fusile.Compiler)
      start_supervised!({Nx.Serving, serving: serving, name: __MODULE__, batch_timeout: 1})
      assert Nx.to_list(Nx.Serving.batched_run(__MODULE__, Nx.Batch.stack([Nx.s32(4)]))) == [8]
    end

    test "a hook is called if it is given" do
      test = self()
      hooks = %{doubled: &send(test, Nx.to_number(&1))}
      assert Nx.to_number(jit_apply(&watched/1, [4], compiler: Fusile.Compiler)) == 9
      refute_received _
      assert Nx.to_number(jit_apply(&watched/1, [4], compiler: Fusile.Compiler, hooks: hooks)) == 9
      assert_received 8
    end

    @tag :tmp_dir
    test "a defn becomes a file", %{tmp_dir: folder} do
      graph = Fusile.Compiler.export(&collatz/1, [Nx.template({}, :s32)])
      {:ok, path} = Graph.save(graph, Path.join(folder, "collatz.fusile"))
      {:ok, loaded} = Graph.load(path)
      {:ok, [steps]} = Graph.run(loaded, [Backend.to_native(Nx.tensor(27))])
      assert Nx.to_number(Backend.from_native(steps)) == 111
    end
  end
end
