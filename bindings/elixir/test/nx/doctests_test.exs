if Code.ensure_loaded?(Nx) do
  for module <- [Nx, Nx.LinAlg, Nx.Random, Nx.Constants, Nx.Batch, Nx.Defn] do
    defmodule Module.concat(Fusile.Doctests, module) do
      use ExUnit.Case, async: true
      import Nx, only: :sigils, warn: false

      setup do
        Nx.default_backend(Fusile.Backend)
        :ok
      end

      doctest module
    end
  end
end
