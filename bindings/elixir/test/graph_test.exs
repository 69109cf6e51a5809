defmodule Fusile.GraphTest do
  use ExUnit.Case, async: true

  alias Fusile.{Graph, Native}

  # It has `scores = sum(rows * [1, 10, 100], axis 1)`, for 1 to 4 rows.
  @path Path.join(__DIR__, "scores.fusile")

  defp rows(count) do
    {:ok, rows} = Native.arange(0, 3 * count, :f32, {count, 3}, :cpu)
    rows
  end

  @tag :tmp_dir
  test "a graph is loaded, described, saved and run", %{tmp_dir: folder} do
    {:ok, first} = Graph.load(@path)
    {:ok, copy} = Graph.save(first, Path.join(folder, "copy.fusile"))
    {:ok, graph} = Graph.load(copy)
    {:ok, %{inputs: inputs, outputs: outputs}} = Graph.describe(graph)
    assert inputs == [%{name: "rows", type: {:f, 32}, shape: {"batch", 3}}]
    assert outputs == [%{name: "scores", type: {:f, 32}, shape: {"batch"}}]

    for {count, expected} <- [{1, [210]}, {3, [210, 543, 876]}] do
      {:ok, [scores]} = Graph.run(graph, [rows(count)])
      {:ok, bytes} = Native.to_binary(scores)
      assert for(<<score::float-native-32 <- bytes>>, do: score) == expected
    end
  end

  test "mistakes are errors" do
    {:ok, graph} = Graph.load(@path)

    for {result, phrase} <- [
          {Graph.run(graph, [rows(5)]), "batch"},
          {Graph.run(graph, [1]), "no tensor"},
          {Graph.run(graph, rows(1)), "no list"},
          {Graph.run(rows(1), []), "no graph"},
          {Graph.load("missing.fusile"), "missing.fusile"},
          {Graph.load(7), "no string"}
        ] do
      assert {:error, message} = result
      assert message =~ phrase
    end
  end
end
