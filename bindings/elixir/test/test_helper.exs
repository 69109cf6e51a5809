Code.require_file("support/values.exs", __DIR__)
{differences, _} = Code.eval_file("support/nx_differences.exs", __DIR__)

excluded =
  for {_reason, functions} <- differences,
      {function, numbers} <- functions,
      number <- numbers,
      do: {:test, :"doctest #{function} (#{number})"}

if Code.ensure_loaded?(Nx) do
  ExUnit.start(exclude: excluded)
else
  IO.puts("Nx is not present, so the tests in test/nx are left out.")
  ExUnit.start()
end
