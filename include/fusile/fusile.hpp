// Everything that a program needs to use Fusile.
#pragma once

#include <fusile/autotune.hpp>
#include <fusile/convolution.hpp>
#include <fusile/creation.hpp>
#include <fusile/device.hpp>
#include <fusile/dtype.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/error.hpp>
#include <fusile/eval.hpp>
#include <fusile/explain.hpp>
#include <fusile/indexing.hpp>
#include <fusile/interop.hpp>
#include <fusile/io.hpp>
#include <fusile/joining.hpp>
#include <fusile/kernel.hpp>
#include <fusile/lambda.hpp>
#include <fusile/linalg.hpp>
#include <fusile/math.hpp>
#include <fusile/options.hpp>
#include <fusile/random.hpp>
#include <fusile/reductions.hpp>
#include <fusile/sorting.hpp>
#include <fusile/stats.hpp>
#include <fusile/tensor.hpp>
#include <fusile/version.hpp>
#include <fusile/views.hpp>
