defmodule Fusile.TraceTest do
  use ExUnit.Case, async: true
  import Fusile.Values
  alias Fusile.{Graph, Native}

  @number %{type: :f32, shape: {}}
  @vector %{name: "x", type: :f32, shape: {{"length", 8}}}

  defp number(x), do: tensor([x], {:f, 32}, {})
  defp op(name, arguments), do: ok(Native.call(name, arguments))
  defp run({:ok, graph}, inputs), do: Enum.map(ok(Graph.run(graph, inputs)), &values/1)
  defp graph(specs, fun), do: ok(Graph.trace(specs, fun))

  defp sum_of_cubes, do: graph([@vector], fn [x] -> [op(:sum, [op(:pow, [x, 3])])] end)

  @tag :tmp_dir
  test "a traced graph keeps its weights and named sizes in a file", %{tmp_dir: folder} do
    weight = number(10)
    scaled = graph([@vector], fn [x] -> [op(:multiply, [x, weight])] end)
    loaded = Graph.load(ok(Graph.save(scaled, Path.join(folder, "scaled.fusile"))))
    assert [%{name: "x", shape: {"length"}}] = ok(Graph.describe(ok(loaded))).inputs
    assert run(loaded, [tensor([1, 2])]) == [[10, 20]]
    assert run(loaded, [tensor([3, 4, 5])]) == [[30, 40, 50]]
  end

  test "derivatives and batches" do
    {f, x} = {sum_of_cubes(), tensor([1, 2])}
    assert run(Graph.value_and_grad(f), [x]) == [[9], [3, 12]]
    assert run(Graph.vjp(f), [x, number(2)]) == [[9], [6, 24]]
    assert run(Graph.jvp(f), [x, tensor([10, 1])]) == [[9], [42]]
    assert run(Graph.vmap(f, [0], "batch"), [tensor([1, 2, 3, 0], {:f, 32}, {2, 2})]) == [[9, 27]]
  end

  test "a branch inside a loop counts Collatz's steps" do
    integer = %{type: :s32, shape: {}}
    halve = graph([integer], fn [n] -> [op(:quotient, [n, 2])] end)
    triple = graph([integer], fn [n] -> [op(:add, [op(:multiply, [n, 3]), 1])] end)
    either = ok(Graph.cond(halve, triple))
    test = graph([integer, integer], fn [n, _] -> [op(:greater, [n, 1])] end)

    body =
      graph([integer, integer], fn [n, steps] ->
        ok(Graph.run(either, [op(:equal, [op(:fmod, [n, 2]), 0]), n])) ++ [op(:add, [steps, 1])]
      end)

    state = for x <- [27, 0], do: tensor([x], {:s, 32}, {})
    assert run(Graph.while(test, body), state) == [[1], [111]]
  end

  test "scan" do
    step = graph([@number, @number], fn [total, x] -> [op(:add, [total, x]), total] end)
    assert run(Graph.scan(step, 1, 3), [number(1), tensor([2, 3, 4])]) == [[10], [1, 3, 6]]
  end

  test "processes trace side by side on the same threads" do
    powers =
      Task.async_stream(1..8, &{&1, power_by_steps(&1)}, max_concurrency: 8, timeout: :infinity)

    for {:ok, {n, graph}} <- powers, do: assert(run(graph, [number(2)]) == [[2 ** (n + 1)]])
  end

  defp power_by_steps(count) do
    Graph.trace([@number], fn [x] ->
      [Enum.reduce(1..count, x, fn _, y -> Process.sleep(1) && op(:multiply, [y, x]) end)]
    end)
  end

  test "a trace ends when its function raises" do
    assert_raise RuntimeError, fn -> Graph.trace([@number], fn _ -> raise "stop" end) end
    assert run(Graph.value_and_grad(sum_of_cubes()), [tensor([1])]) == [[1], [3]]
    assert Fusile.Trace.current() == nil
  end

  test "mistakes are errors" do
    f = sum_of_cubes()
    graph([@vector], fn [x] -> send(self(), {Native.t_shape(x), Native.to_binary(x)}) && [] end)
    assert_received {{:error, of_shape}, {:error, _}}
    assert of_shape =~ "length"

    for {result, phrase} <- [
          {Graph.trace([%{type: :f32}], & &1), ":shape"},
          {Graph.trace([%{type: :f7, shape: {}}], & &1), "no type"},
          {Graph.trace([%{type: :f32, shape: {1.5}}], & &1), "extent"},
          {Graph.trace([%{type: :f32, shape: {-1}}], & &1), "-1"},
          {Graph.trace([@number], &hd/1), "no list"},
          {Graph.value_and_grad(f, [1]), "place 1"},
          {Graph.value_and_grad(f, [-1]), "no integer"},
          {Graph.vjp(:f), "no graph"},
          {Graph.cond(f, :g), "graph"},
          {Graph.while(f, f), "state"}
        ] do
      assert {:error, message} = result
      assert message =~ phrase
    end
  end
end
