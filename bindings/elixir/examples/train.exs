# Trains an MLP on Fashion-MNIST. Each epoch is one compiled graph.
#
#     mix run examples/train.exs [DEVICE]

Code.require_file("mlp.exs", __DIR__)

Nx.default_backend({Fusile.Backend, device: List.first(System.argv())})
Nx.Defn.default_options(compiler: Fusile.Compiler)

{images, labels} = MLP.in_batches(MLP.fashion_mnist("train"), 100)
{test_images, test_labels} = MLP.fashion_mnist("t10k")

for epoch <- 1..5, reduce: MLP.init(Nx.Random.key(0)) do
  model ->
    started = System.monotonic_time(:millisecond)
    {model, loss} = MLP.epoch(model, images, labels, 0.1 / epoch)
    loss = Nx.to_number(loss)
    took = System.monotonic_time(:millisecond) - started
    percent = 100 * Nx.to_number(MLP.accuracy(model, test_images, test_labels))

    :io.format("epoch ~b: loss ~.3f, ~.1f% of the test images, ~b ms~n", [
      epoch,
      loss,
      percent,
      took
    ])

    model
end
