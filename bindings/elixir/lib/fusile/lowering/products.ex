defmodule Fusile.Lowering.Products do
  @moduledoc false
  # Products, convolutions and Fourier transforms.

  import Fusile.Lowering.Ops
  alias Fusile.Lowering.Layout

  @letters Enum.concat(?a..?z, ?A..?Z)

  def dot(out, a, summed_a, batch_a, b, summed_b, batch_b) do
    {letters_a, unused} = Enum.split(@letters, rank(a))
    of_a = fn axes -> Enum.map(axes, &Enum.at(letters_a, &1)) end
    shared = Map.new(Enum.zip(batch_b ++ summed_b, of_a.(batch_a ++ summed_a)))
    letters_b = for axis <- axes(b), do: shared[axis] || Enum.at(unused, axis)
    result = of_a.(batch_a) ++ (letters_a -- letters_b) ++ (letters_b -- letters_a)
    op(:einsum, ["#{letters_a},#{letters_b}->#{result}", [cast(a, out.type), cast(b, out.type)]])
  end

  def conv(out, x, kernel, options) do
    x = op(:permute_dims, [cast(x, out.type), options[:input_permutation]])
    kernel = op(:permute_dims, [cast(kernel, out.type), options[:kernel_permutation]])

    # The convolution pads with zeros itself, but it neither crops nor dilates its input.
    {before, beyond} = Enum.unzip(options[:padding])
    crops = Enum.zip_with([before, beyond, options[:input_dilation]], &cropping/1)
    x = Layout.padded(x, 0, [{0, 0, 0}, {0, 0, 0} | crops])

    settings = [
      stride: per_axis(options[:strides]),
      dilation: per_axis(options[:kernel_dilation]),
      padding: per_axis(Enum.map(before, &max(&1, 0))),
      padding_after: per_axis(Enum.map(beyond, &max(&1, 0))),
      groups: options[:feature_group_size] * options[:batch_group_size]
    ]

    convolution(rank(x) - 2)
    |> op([batch_as_channels(x, options[:batch_group_size]), kernel | settings])
    |> unpermute(options[:output_permutation])
  end

  defp convolution(axes) when axes in 1..3, do: "conv#{axes}d"

  defp convolution(axes),
    do: raise(Fusile.Error, "conv: Fusile convolves along one to three axes, not #{axes}")

  defp cropping([low, high, dilation]), do: {min(low, 0), min(high, 0), dilation - 1}

  defp per_axis([only]), do: only
  defp per_axis(several), do: several

  # Each group of the batch has filters of its own, as a group of channels has.
  defp batch_as_channels(x, 1), do: x

  defp batch_as_channels(x, groups) do
    [batch, channels | space] = shape(x)
    grouped = op(:reshape, [x, [groups, div(batch, groups), channels | space]])
    op(:reshape, [op(:swapaxes, [grouped, 0, 1]), [div(batch, groups), groups * channels | space]])
  end

  def fft(out, x, options), do: fourier("fft.fft", out, x, options)
  def ifft(out, x, options), do: fourier("fft.ifft", out, x, options)

  # Nx rounds the parts that are within `:eps` of zero to zero.
  defp fourier(name, out, x, options) do
    terms = op(name, [cast(x, out.type), options[:axis], n: options[:length]])

    parts =
      for part <- [op(:real, [terms]), op(:imag, [terms])],
          do: op(:where, [op(:less_equal, [op(:abs, [part]), options[:eps]]), 0, part])

    op(:complex, parts)
  end
end
