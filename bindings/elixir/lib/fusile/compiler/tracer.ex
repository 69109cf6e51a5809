if Code.ensure_loaded?(Nx) do
  defmodule Fusile.Compiler.Tracer do
    @moduledoc false
    # Records a `defn` expression in a graph. The value of a node is a native tensor, or for a tuple
    # a list of them. A scope is the function itself, a branch, or a loop's test or body.

    import Fusile.Error, only: [ok!: 1]
    alias Fusile.{Backend, Graph, Lowering, Type}
    alias Fusile.Compiler.Branches
    alias Fusile.Lowering.{Creation, Ops}
    alias Nx.Defn.{Composite, Expr, Tree}
    alias Nx.Tensor, as: T

    @doc "The places of the parameters that the expression reads."
    def used_places(expression) do
      parameters = Branches.captured(expression, MapSet.new())
      parameters |> Enum.map(&hd(&1.data.args)) |> Enum.uniq() |> Enum.sort()
    end

    @doc """
    The graph whose inputs are the parameters in `inputs`, a list of places with their templates. It
    is `:calls_elixir` if the expression has to.
    """
    def graph(expression, inputs, hooks) do
      {places, templates} = Enum.unzip(inputs)
      specs = for x <- templates, do: %{type: Type.carrier(x.type), shape: Nx.devectorize(x).shape}
      ok!(Graph.trace(specs, &scope(expression, Map.new(Enum.zip(places, &1)), %{}, hooks)))
    catch
      :calls_elixir -> :calls_elixir
    end

    # The outputs of a scope, given its parameters by place and the `known` values of some nodes.
    defp scope(expression, parameters, known, hooks) do
      certain = Branches.certain(expression, known)
      state = %{parameters: parameters, known: known, certain: certain, hooks: hooks}
      elem(values(expression, state), 0)
    end

    defp call(expression, arguments, hooks),
      do: scope(expression, Map.new(Enum.with_index(arguments, &{&2, &1})), %{}, hooks)

    defp values(container, state) do
      {values, state} = Enum.map_reduce(Composite.flatten_list([container]), state, &value/2)
      {List.flatten(values), state}
    end

    defp value(%T{data: %Expr{id: id, op: op, args: arguments}} = node, state) do
      case state.known do
        %{^id => value} ->
          {value, state}

        _ ->
          {value, state} = record(op, arguments, Nx.devectorize(node), state)
          {value, put_in(state.known[id], value)}
      end
    end

    defp record(:parameter, [place], _, state), do: {Map.fetch!(state.parameters, place), state}

    defp record(:constant, [number], node, state),
      do: {Backend.constant(node, number, []).data.ref, state}

    defp record(:iota, [axis], node, state), do: {Creation.iota(node, axis, nil), state}
    defp record(:eye, [], node, state), do: {Creation.eye(node, nil), state}
    defp record(:tensor, [tensor], _, state), do: {Backend.to_native(tensor), state}
    defp record(:metadata, [inner, _], node, state), do: inner |> values(state) |> as_value(node)

    defp record(:elem, [tuple, place], _, state) do
      {values, state} = values(tuple, state)
      {Enum.at(values, place), state}
    end

    defp record(:fun, [_, body, _], _, %{hooks: hooks} = state),
      do: {&hd(call(body, [&1, &2], hooks)), state}

    defp record(:while, [initial, _, test, body], node, state) do
      {first, state} = values(initial, state)
      test = subgraph(first, &call(test, &1, state.hooks))
      body = subgraph(first, &call(body, &1, state.hooks))
      as_value({ok!(Graph.run(ok!(Graph.while(test, body)), first)), state}, node)
    end

    defp record(:cond, _, node, state) do
      {condition, if_true, if_false} = Branches.split(node)
      {condition, state} = value(condition, state)
      captured = Branches.captured({if_true, if_false}, state.certain)
      {operands, state} = values(List.to_tuple(captured), state)

      [first, second] =
        for branch <- [if_true, if_false],
            do: subgraph(operands, &scope(branch, %{}, bound(captured, &1), state.hooks))

      results = Graph.run(ok!(Graph.cond(first, second)), [Ops.truth(condition) | operands])
      as_value({ok!(results), state}, node)
    end

    defp record(:block, [kind, arguments, default, _], node, state) do
      {inputs, state} = arguments |> Enum.reject(&is_list/1) |> List.to_tuple() |> values(state)

      results =
        if Lowering.block?(kind),
          do: Lowering.block(kind, Composite.flatten_list([default]), inputs),
          else: call(default, inputs, state.hooks)

      as_value({results, state}, node)
    end

    defp record(:hook, [inner, callback | _], node, state) do
      if called?(callback, state.hooks), do: throw(:calls_elixir)
      inner |> values(state) |> as_value(node)
    end

    defp record(:runtime_call, _, _, _), do: throw(:calls_elixir)

    defp record(op, arguments, node, state) do
      node = put_in(node.data.args, with_numbers(op, arguments))
      {arguments, state} = Tree.apply_args(node, state, &value/2)
      {Lowering.call(op, node, arguments), state}
    end

    # A start that is known makes a slice a view, and a padding of zeros needs no mask.
    defp with_numbers(op, [x, starts | others]) when op in [:slice, :put_slice],
      do: [x, Enum.map(starts, &number/1) | others]

    defp with_numbers(:pad, [x, %T{data: %Expr{op: :constant, args: [zero]}}, widths])
         when zero === 0 or zero === +0.0,
         do: [x, 0, widths]

    defp with_numbers(_op, arguments), do: arguments

    defp number(%T{data: %Expr{op: :constant, args: [number]}}), do: number
    defp number(other), do: other

    defp as_value({values, state}, %T{type: {:tuple, _}}), do: {values, state}
    defp as_value({[value], state}, _node), do: {value, state}

    defp subgraph(inputs, fun), do: ok!(Graph.trace(Enum.map(inputs, &Ops.spec/1), fun))

    # Deals the stand-ins out to the nodes that they stand for.
    defp bound([], []), do: %{}

    defp bound([%T{type: {:tuple, size}, data: %{id: id}} | nodes], stand_ins) do
      {own, others} = Enum.split(stand_ins, size)
      Map.put(bound(nodes, others), id, own)
    end

    defp bound([node | nodes], [own | others]), do: Map.put(bound(nodes, others), node.data.id, own)

    defp called?({:fn, _}, _hooks), do: true
    defp called?({:named, name, default}, hooks), do: (hooks[name] || default) != nil
    defp called?({:token_hook, _, callback}, hooks), do: called?(callback, hooks)
  end
end
