if Code.ensure_loaded?(Nx) do
  defmodule Fusile.BackendTest do
    use ExUnit.Case, async: true
    alias Fusile.{Backend, Native}

    @elsewhere {Backend, device: "check:cuda"}

    setup do
      Nx.default_backend({Backend, device: :cpu})
      :ok
    end

    defp device(tensor), do: elem(Native.device(Backend.to_native(tensor)), 1)

    test "numbers and Nx's own tensors follow the other operands, and no other tensor does" do
      x = Nx.tensor([1, 2], backend: @elsewhere)
      y = x |> Nx.add(1) |> Nx.multiply(Nx.tensor([10, 100], backend: Nx.BinaryBackend))
      assert {device(y), Nx.to_list(y)} == {"check:cuda", [20, 300]}
      assert device(Nx.add(1, Nx.sum(x))) == "check:cuda"
      assert_raise Fusile.Error, ~r/check:cuda.*cpu/, fn -> Nx.add(x, Nx.tensor([1, 2])) end
    end

    test "a copy keeps its source, and a transfer frees it" do
      x = Nx.tensor([1, 2])
      assert Nx.backend_deallocate(Nx.backend_copy(x, Backend)) == :ok
      moved = Nx.backend_transfer(x, @elsewhere)
      assert device(moved) == "check:cuda"
      assert Nx.backend_deallocate(x) == :already_deallocated
      assert_raise Fusile.Error, ~r/deallocated/, fn -> Nx.add(x, 1) end
      assert Nx.backend_transfer(moved) == Nx.tensor([1, 2], backend: Nx.BinaryBackend)
    end

    test "the narrowest types are held, rearranged and read, but nothing is rounded to them" do
      for type <- [:f8, :f8_e4m3fn, :s4, :u2] do
        x = Nx.tensor([[0, 1, 2], [3, 2, 1]], type: type)
        assert Nx.to_list(Nx.as_type(Nx.transpose(x)[2], :f32)) == [2, 1]
        assert Nx.type(Nx.transpose(x)) == Nx.type(x)
        assert Nx.to_list(Nx.as_type(x[1], :f32)) == [3, 2, 1]
        assert_raise Fusile.Error, ~r/convert it/, fn -> Nx.add(x, x) end
      end
    end

    test "the pseudoinverse of a matrix that lacks rank" do
      a = Nx.outer(Nx.tensor([0.1, 0.7, 0.3]), Nx.tensor([0.3, 0.9, 1.1]))
      expected = Nx.divide(Nx.transpose(a), Nx.sum(Nx.pow(a, 2)))
      assert Nx.to_number(Nx.all_close(Nx.LinAlg.pinv(a), expected, atol: 1.0e-5)) == 1
    end

    test "factors multiply back to their matrix" do
      a = Nx.tensor([[1.0, 4, -2], [4, -9, 3], [-2, 3, 5]])
      {p, l, u} = Nx.LinAlg.lu(a)
      {q, r} = Nx.LinAlg.qr(a)
      {left, s, right} = Nx.LinAlg.svd(a)
      {w, v} = Nx.LinAlg.eigh(a)
      assert Nx.to_list(w) == Enum.sort_by(Nx.to_list(w), &abs/1, :desc)

      for {x, y} <-
            [{Nx.dot(p, l), u}, {q, r}] ++
              [{Nx.multiply(left, s), right}, {Nx.multiply(v, w), Nx.transpose(v)}],
          do: assert(Nx.to_number(Nx.all_close(Nx.dot(x, y), a, atol: 1.0e-5)) == 1)
    end

    test "mistakes name their causes" do
      assert_raise ArgumentError, ~r/devise/, fn -> Nx.tensor(1, backend: {Backend, devise: 1}) end

      assert_raise Fusile.Error, ~r/abacus/, fn ->
        Nx.eye(2, backend: {Backend, device: :abacus})
      end

      outside = Nx.take(Nx.iota({3}), Nx.tensor([3]))
      assert_raise Fusile.Error, ~r/index 3/, fn -> Nx.to_list(outside) end
    end
  end
end
