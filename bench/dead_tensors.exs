# Makes tensors and drops them. Memory should not depend on how many there have been.
#
#     cd bindings/elixir && mix run ../../bench/dead_tensors.exs

alias Fusile.Native

peak_resident_mib = fn ->
  [_, kib] = Regex.run(~r/VmHWM:\s+(\d+)/, File.read!("/proc/self/status"))
  div(String.to_integer(kib), 1024)
end

for {count, mebibytes} <- [{128, 16}, {1280, 16}, {128, 160}] do
  peak =
    Enum.reduce(1..count, 0, fn value, peak ->
      {:ok, x} = Native.call(:full, [[mebibytes * 262_144], value, :float32])
      {:ok, []} = Native.call_list(:eval, [[x]])
      {:ok, live} = Native.live_bytes()
      max(peak, live)
    end)

  IO.puts(
    "#{count} of #{mebibytes} MiB: at most #{div(peak, 1_048_576)} MiB of tensors, " <>
      "and #{peak_resident_mib.()} MiB resident"
  )
end
