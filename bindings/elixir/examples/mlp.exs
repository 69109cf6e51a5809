defmodule MLP do
  @moduledoc "A network with one hidden layer, in plain Nx. Nothing in it is Fusile's."

  import Nx.Defn

  defn init(key, options \\ []) do
    options = keyword!(options, inputs: 784, hidden: 256, classes: 10)
    {w1, key} = Nx.Random.normal(key, shape: {options[:inputs], options[:hidden]})
    {w2, _} = Nx.Random.normal(key, shape: {options[:hidden], options[:classes]})

    %{
      w1: w1 * Nx.rsqrt(options[:inputs]),
      b1: Nx.broadcast(0.0, {options[:hidden]}),
      w2: w2 * Nx.rsqrt(options[:hidden]),
      b2: Nx.broadcast(0.0, {options[:classes]})
    }
  end

  defn logits(model, images) do
    hidden = max(Nx.dot((images - 73.0) / 90, model.w1) + model.b1, 0)
    Nx.dot(hidden, model.w2) + model.b2
  end

  defn loss(model, images, labels) do
    logits = logits(model, images)
    right = Nx.take_along_axis(logits, Nx.new_axis(labels, 1), axis: 1)
    Nx.mean(Nx.logsumexp(logits, axes: [1], keep_axes: true) - right)
  end

  defn accuracy(model, images, labels),
    do: Nx.mean(Nx.argmax(logits(model, images), axis: 1) == labels)

  @doc "A step of gradient descent for each batch, as one loop. Gives the model and the mean loss."
  defn epoch(model, images, labels, rate) do
    steps = Nx.axis_size(images, 0)

    {model, total, _, _, _} =
      while {model, total = 0.0, images, labels, rate}, i <- 0..(steps - 1) do
        {loss, slope} = value_and_grad(model, &loss(&1, images[i], labels[i]))
        {descend(model, slope, rate), total + loss, images, labels, rate}
      end

    {model, total / steps}
  end

  deftransformp descend(model, slope, rate) do
    Map.merge(model, slope, fn _, w, dw -> Nx.subtract(w, Nx.multiply(rate, dw)) end)
  end

  @doc "The images and labels of `\"train\"` or `\"t10k\"`, from Debian's dataset-fashion-mnist."
  def fashion_mnist(part) do
    read = &:zlib.gunzip(File.read!("/usr/share/datasets/fashion-mnist/#{part}-#{&1}-ubyte.gz"))
    <<_::binary-16, pixels::binary>> = read.("images-idx3")
    <<_::binary-8, labels::binary>> = read.("labels-idx1")
    {pixels |> Nx.from_binary(:u8) |> Nx.reshape({:auto, 784}), Nx.from_binary(labels, :u8)}
  end

  def in_batches({images, labels}, size),
    do: {Nx.reshape(images, {:auto, size, 784}), Nx.reshape(labels, {:auto, size})}
end
