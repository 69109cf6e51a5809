if Code.ensure_loaded?(Nx) do
  defmodule Fusile.Compiler do
    @moduledoc """
    An `Nx.Defn.Compiler`, which compiles a `defn` as one graph, with its `while` and `cond`.

        Nx.Defn.jit(&step/2, compiler: Fusile.Compiler, device: :cuda)

    The results are tensors of `Fusile.Backend`. A graph cannot call Elixir, so a function that has
    a hook or an `Nx.runtime_call/4` runs op by op on that back end instead.

    ## Options

      * `:device` - where it runs, to which the arguments are copied. By default that is the device
        of the arguments, or else that of the default back end
      * `:hooks`, `:max_concurrency` - as for `Nx.Defn.Evaluator`
    """

    @behaviour Nx.Defn.Compiler

    import Fusile.Error, only: [ok!: 1]
    alias Fusile.{Backend, Graph}
    alias Fusile.Compiler.{Cache, Tracer}
    alias Nx.Defn.{Composite, Evaluator}

    @doc """
    The graph of a function, for arguments like the `templates`. It takes and gives their tensors in
    order. `Fusile.Graph.save/2` writes it for other languages, and for compiling ahead of time.
    """
    @spec export(function(), [Nx.Container.t()]) :: Graph.t()
    def export(fun, templates) do
      expression = Nx.Defn.debug_expr_apply(fun, templates)
      inputs = templates |> Composite.flatten_list() |> Enum.with_index(&{&2, Nx.to_tensor(&1)})

      with :calls_elixir <- Tracer.graph(expression, inputs, %{}),
           do: raise(ArgumentError, "a function with a hook or a runtime call cannot be exported")
    end

    @impl true
    def __partitions_options__(options), do: Evaluator.__partitions_options__(options)

    @impl true
    def __to_backend__(options), do: {Backend, device: options[:device] || Backend.default_device()}

    @impl true
    def __jit__(key, variables, fun, argument_lists, options),
      do: __compile__(key, variables, fun, options).(argument_lists)

    @impl true
    def __compile__(key, variables, fun, options) do
      hooks = Keyword.get(options, :hooks, %{})
      signature = {key, Enum.map(variables, &templates/1), Map.keys(hooks)}

      {graph, places, outputs} = Cache.fetch(signature, fn -> trace(variables, fun, hooks) end)

      run =
        case graph do
          :calls_elixir -> op_by_op(Evaluator.__compile__(key, variables, fun, options), places)
          graph -> &run_graph(graph, outputs, &1, &2)
        end

      fn argument_lists ->
        for arguments <- Enum.map(argument_lists, &List.to_tuple/1) do
          # An argument is a function that may load its tensor, so one that is not used is not
          # called.
          tensors = for place <- places, do: value!(elem(arguments, place).())
          device = options[:device] || Backend.device_of(tensors) || Backend.default_device()
          run.(Enum.map(tensors, &on_device(&1, device)), device)
        end
      end
    end

    # A graph runs where its inputs are, so a function with none gets one that it ignores.
    @placeholder Nx.template({}, :u8)

    defp trace(variables, fun, hooks) do
      expression = fun.(variables)
      parameters = List.to_tuple(Composite.flatten_list(variables))
      places = Tracer.used_places(expression)
      inputs = with [] <- Enum.map(places, &{&1, elem(parameters, &1)}), do: [{nil, @placeholder}]
      {Tracer.graph(expression, inputs, hooks), places, templates(expression)}
    end

    defp run_graph(graph, outputs, [], device),
      do: run_graph(graph, outputs, [Backend.constant(@placeholder, 0, device: device)], device)

    defp run_graph(graph, outputs, inputs, _device) do
      refs = ok!(Graph.run(graph, Enum.map(inputs, & &1.data.ref)))

      {results, []} =
        Composite.traverse(outputs, refs, fn out, [ref | others] ->
          {%{out | data: %Backend{ref: ref}}, others}
        end)

      results
    end

    defp op_by_op(evaluate, places) do
      fn inputs, device ->
        given = Map.new(Enum.zip(places, inputs))
        arguments = for place <- 0..Enum.max([0 | places]), do: fn -> given[place] end
        hd(Nx.with_default_backend({Backend, device: device}, fn -> evaluate.([arguments]) end))
      end
    end

    defp on_device(tensor, device),
      do: %{tensor | data: %Backend{ref: Backend.to_native(tensor, device)}}

    defp value!(%Nx.Tensor{data: %Nx.Defn.Expr{}} = tensor) do
      raise ArgumentError,
            "cannot pass a tensor expression as argument to defn, got: #{inspect(tensor)}"
    end

    defp value!(tensor), do: tensor

    defp templates(container), do: Composite.traverse(container, &Nx.to_template/1)
  end
end
