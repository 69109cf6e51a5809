if Code.ensure_loaded?(Nx) do
  defmodule Fusile.Compiler.Branches do
    @moduledoc false
    # An expression does not say which nodes belong inside a `cond`. Those that are computed
    # whichever way it goes stay outside, and the branches take them as inputs. All others go
    # inside, so that a loop or an index in a branch that is not taken can neither hang nor fail.

    alias Nx.Defn.{Composite, Expr, Tree}
    alias Nx.Tensor, as: T

    @doc "The first condition of a `cond`, its branch, and what is done otherwise."
    def split(%T{data: %Expr{args: [[{condition, branch}], last]}}), do: {condition, branch, last}

    def split(%T{data: %Expr{id: id, args: [[{condition, branch} | others], last]} = data} = node),
      do: {condition, branch, %{node | data: %{data | id: {:else, id}, args: [others, last]}}}

    @doc "The ids of the nodes that are `known`, or that the expression is certain to compute."
    def certain(expression, known) do
      given = MapSet.new(Map.keys(known))
      {ids, _} = visit_all(expression, {given, %{}}, given)
      ids
    end

    defp visit_all(container, state, given),
      do: Composite.reduce(container, state, &visit(&1, &2, given))

    defp visit(%T{data: %Expr{id: id, op: op}} = node, {ids, by_cond} = state, given) do
      cond do
        id in ids ->
          state

        op == :cond ->
          {own, by_cond} = certain_of_cond(node, by_cond, given)
          {MapSet.union(ids, own), by_cond}

        true ->
          reduce_operands(node, {MapSet.put(ids, id), by_cond}, &visit(&1, &2, given))
      end
    end

    # It is remembered, since both branches of the next `cond` may ask.
    defp certain_of_cond(%T{data: %{id: id}}, by_cond, _) when is_map_key(by_cond, id),
      do: {by_cond[id], by_cond}

    defp certain_of_cond(%T{data: %{id: id}} = node, by_cond, given) do
      {condition, if_true, if_false} = split(node)
      {before, by_cond} = visit(condition, {MapSet.put(given, id), by_cond}, given)
      {first, by_cond} = visit_all(if_true, {before, by_cond}, given)
      {second, by_cond} = visit_all(if_false, {before, by_cond}, given)
      both = MapSet.intersection(first, second)
      {both, Map.put(by_cond, id, both)}
    end

    @doc "The parameters, and the `certain` nodes, that the branches read."
    def captured(branches, certain) do
      {nodes, _} = Composite.reduce(branches, {[], MapSet.new()}, &capture(&1, &2, certain))
      Enum.reverse(nodes)
    end

    defp capture(%T{data: %Expr{id: id, op: op}} = node, {nodes, seen} = state, certain) do
      cond do
        id in seen or op in [:constant, :iota, :eye, :fun] -> state
        id in certain or op == :parameter -> {[node | nodes], MapSet.put(seen, id)}
        true -> reduce_operands(node, {nodes, MapSet.put(seen, id)}, &capture(&1, &2, certain))
      end
    end

    defp reduce_operands(node, state, fun) do
      {_, state} =
        Tree.apply_args(node, :scope, state, fn
          %T{} = operand, state -> {operand, fun.(operand, state)}
          options, state -> {options, state}
        end)

      state
    end
  end
end
