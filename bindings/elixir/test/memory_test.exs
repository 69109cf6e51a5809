defmodule Fusile.MemoryTest do
  # Not async: the counts are those of the whole VM.
  use ExUnit.Case
  alias Fusile.Native

  @tensor_bytes 16 * 1024 * 1024

  defp ok({:ok, value}), do: value
  defp live, do: ok(Native.live_bytes())

  defp large(value) do
    x = ok(Native.call(:full, [[div(@tensor_bytes, 4)], value, :float32, device: :cpu]))
    {:ok, []} = Native.call_list(:eval, [[x]])
    x
  end

  defp peak_of(rounds, work) do
    before = live()
    Enum.max(for round <- 1..rounds, do: work.(round) && live() - before)
  end

  test "dead tensors are bounded" do
    assert peak_of(100, &large/1) <= 12 * @tensor_bytes
  end

  test "so are those that die in another process" do
    {:ok, reader} = Agent.start_link(fn -> nil end)

    peak =
      peak_of(100, fn round ->
        x = large(round)
        Agent.get(reader, fn _ -> ok(Native.reshape(x, {2, -1})) && :done end)
      end)

    assert peak <= 16 * @tensor_bytes
  end

  test "dead tensors make room under a memory limit" do
    on_exit(fn -> Native.call_list(:set_options, memory_limit: 0) end)
    {:ok, []} = Native.call_list(:set_options, memory_limit: live() + 3 * @tensor_bytes)
    assert peak_of(20, &large/1) <= 3 * @tensor_bytes
    assert {:error, message} = Native.to_binary(ok(Native.broadcast_to(large(1), {64, 4_194_304})))
    assert message =~ "memory_limit"
  end

  test "deallocate frees a tensor at once, and spares what was computed from it" do
    x = large(2)
    before = live()
    assert Native.deallocate(x) == {:ok, :deallocated}
    assert live() <= before - @tensor_bytes
    assert Native.deallocate(x) == {:ok, :already_deallocated}
    assert Native.add(x, 1) == {:error, "the tensor has been deallocated"}
    assert Native.to_binary(x) == {:error, "the tensor has been deallocated"}

    y = large(3)
    pending = ok(Native.reduce_max(y))
    {:ok, _} = Native.deallocate(y)
    assert Native.to_binary(pending) == {:ok, <<3.0::float-native-32>>}
  end
end
