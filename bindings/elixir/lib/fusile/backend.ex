if Code.ensure_loaded?(Nx) do
  defmodule Fusile.Backend do
    @moduledoc """
    An `Nx.Backend`, which runs each op as it is called. `Fusile.Compiler` fuses them.

        Nx.default_backend({Fusile.Backend, device: :cuda})

    The one option is `:device`, a name such as `:cpu` or `"cuda:1"`. Without it, tensors are made
    on Fusile's default device. Scalars and the tensors of `Nx.BinaryBackend` go to the device of
    the other operands. Any others must be on one device.
    """

    @behaviour Nx.Backend

    import Fusile.Error, only: [ok!: 1]
    alias Fusile.{Lowering, Native, Trace, Type}
    alias Fusile.Lowering.{Creation, Ops}
    alias Nx.Tensor, as: T

    @enforce_keys [:ref]
    defstruct [:ref]

    @doc "The tensor for `Fusile.Native` and `Fusile.Graph`. One of another back end is copied."
    @spec to_native(T.t(), atom() | String.t()) :: Native.tensor()
    def to_native(tensor, device \\ nil)
    def to_native(%T{data: %__MODULE__{ref: ref}}, nil), do: ref

    def to_native(%T{data: %__MODULE__{ref: ref}}, device),
      do: if(Ops.device(ref) == to_string(device), do: ref, else: moved(ref, device))

    def to_native(%T{} = tensor, device) do
      plain = Nx.devectorize(tensor)
      from_binary(plain, Nx.to_binary(plain), device: device).data.ref
    end

    @doc "The Nx tensor for a native one."
    @spec from_native(Native.tensor()) :: T.t()
    def from_native(ref) do
      %{type: type, shape: shape} = Ops.spec(ref)
      names = Enum.map(shape, fn _ -> nil end)
      held = Ops.cast(ref, Type.carrier(type))
      wrap(held, %T{type: type, shape: List.to_tuple(shape), names: names})
    end

    @doc false
    def default_device do
      case Nx.default_backend() do
        {__MODULE__, options} -> options[:device]
        _ -> nil
      end
    end

    @doc false
    # Where a call on these arguments runs, or `nil` if none of them is Fusile's. Nx makes numbers
    # into tensors on the default device, so a scalar there has the least say.
    def device_of(arguments) do
      own =
        for %T{data: %__MODULE__{ref: ref}} = tensor <- List.flatten(arguments),
            do: {Nx.flat_size(tensor) > 1, Ops.device(ref)}

      case Enum.uniq(Keyword.values(own)) do
        [] -> nil
        [only] -> only
        several -> own[true] || hd(several -- [to_string(default_device() || :cpu)])
      end
    end

    @impl true
    def init(options), do: Keyword.validate!(options, [:device])

    @impl true
    def constant(out, number, options) do
      held = %{out | type: Type.carrier(out.type)}
      number = if held.type == out.type, do: number, else: rounded(number, out.type)
      wrap(Creation.constant(held, number, device(options)), out)
    end

    @impl true
    def iota(out, axis, options), do: computed(Creation.iota(out, axis, device(options)), out)

    @impl true
    def eye(out, options), do: computed(Creation.eye(out, device(options)), out)

    @impl true
    def from_binary(out, binary, options) do
      held = Type.carrier(out.type)
      bytes = converted(binary, out.type, held)
      wrap(ok!(Native.from_binary(bytes, held, out.shape, device(options))), out)
    end

    @impl true
    def to_binary(%T{data: %{ref: ref}} = tensor, limit) do
      first =
        if limit < Nx.flat_size(tensor),
          do: Ops.op(:narrow, [Ops.op(:reshape, [ref, [-1]]), 0, 0, limit]),
          else: ref

      converted(ok!(Native.to_binary(first)), Type.carrier(tensor.type), tensor.type)
    end

    @impl true
    def inspect(tensor, options) do
      limit = if options.limit == :infinity, do: Nx.flat_size(tensor), else: options.limit + 1
      Nx.Backend.inspect(tensor, to_binary(tensor, limit), options)
    end

    @impl true
    def to_batched(out, %T{data: %{ref: ref}, shape: shape}, options) do
      {size, total} = {elem(out.shape, 0), elem(shape, 0)}
      last = if options[:leftover] == :repeat, do: total - 1, else: total - size
      rows = &Ops.op(:narrow, [ref, 0, &1, &2])

      Stream.map(0..last//size, fn
        start when start + size <= total ->
          wrap(rows.(start, size), out)

        start ->
          pieces = [rows.(start, total - start), rows.(0, start + size - total)]
          wrap(Ops.op(:concat, [pieces, 0]), out)
      end)
    end

    @impl true
    def backend_copy(tensor, Nx.Tensor, options),
      do: backend_copy(tensor, Nx.BinaryBackend, options)

    def backend_copy(tensor, __MODULE__, options),
      do: wrap(moved(tensor.data.ref, device(options)), tensor)

    def backend_copy(tensor, backend, options),
      do: backend.from_binary(tensor, to_binary(tensor, Nx.flat_size(tensor)), options)

    @impl true
    def backend_transfer(tensor, backend, options) do
      copy = backend_copy(tensor, backend, options)
      backend_deallocate(tensor)
      copy
    end

    @impl true
    def backend_deallocate(%T{data: %{ref: ref}}) do
      with :deallocated <- ok!(Native.deallocate(ref)), do: :ok
    end

    @impl true
    def from_pointer(_pointer, _type, _shape, _backend_options, _options),
      do: raise(ArgumentError, "Fusile.Backend does not take pointers; use Nx.from_binary/3")

    @impl true
    def to_pointer(_tensor, _options),
      do: raise(ArgumentError, "Fusile.Backend does not give pointers; use Nx.to_binary/2")

    for {name, arity} <- Lowering.callbacks() do
      arguments = Macro.generate_arguments(arity - 1, __MODULE__)
      view? = name in [:reshape, :squeeze, :broadcast, :transpose, :reverse]

      @impl true
      def unquote(name)(out, unquote_splicing(arguments)) do
        result = Lowering.call(unquote(name), out, natives(unquote(arguments)))
        unquote(if view?, do: :wrap, else: :computed)(result, out)
      end
    end

    @impl true
    def block(kind, out, arguments, default) do
      if Lowering.block?(kind) do
        outs = Nx.Defn.Composite.flatten_list([out])
        refs = started(Lowering.block(kind, outs, natives(arguments)))
        results = Enum.zip_with(refs, outs, &wrap/2)
        if is_tuple(out), do: List.to_tuple(results), else: hd(results)
      else
        # What the block's own definition makes, such as an iota, belongs beside its arguments.
        Nx.with_default_backend({__MODULE__, device: device_of(arguments)}, fn ->
          apply(default, [kind | arguments])
        end)
      end
    end

    defp device(options), do: init(options)[:device]
    defp wrap(ref, out), do: %{out | data: %__MODULE__{ref: ref}}
    defp computed(ref, out), do: wrap(hd(started([ref])), out)
    defp moved(ref, device), do: Ops.op(:to_device, [ref, device: device])

    # What pending ops fuse with depends on which tensors are still held, and the order of a sum on
    # what it fuses with. Left pending, results would thus depend on when the garbage collector ran.
    defp started(refs) do
      unless Trace.current(), do: Ops.op_list(:async_eval, [refs])
      refs
    end

    # Nx does the conversions to and from the types that Fusile lacks.
    defp converted(binary, type, type), do: binary

    defp converted(binary, {_, bits} = from, to) do
      Nx.template({div(bit_size(binary), bits)}, from)
      |> Nx.BinaryBackend.from_binary(binary, [])
      |> Nx.as_type(to)
      |> Nx.to_binary()
    end

    defp rounded(number, type),
      do: Nx.to_number(Nx.tensor(number, type: type, backend: Nx.BinaryBackend))

    # A graph has no device.
    defp natives(arguments),
      do: native(arguments, unless(Trace.current(), do: device_of(arguments)))

    defp native(%T{data: %__MODULE__{ref: ref}} = tensor, device),
      do: if(Nx.flat_size(tensor) == 1, do: to_native(tensor, device), else: ref)

    defp native(%T{shape: {}, vectorized_axes: []} = scalar, device),
      do: constant(scalar, Nx.to_number(scalar), device: device).data.ref

    defp native(%T{} = tensor, device), do: to_native(tensor, device)
    defp native(list, device) when is_list(list), do: Enum.map(list, &native(&1, device))

    defp native(fun, _device) when is_function(fun, 2),
      do: &native(Nx.to_tensor(fun.(from_native(&1), from_native(&2))), nil)

    defp native(other, _device), do: other
  end
end
