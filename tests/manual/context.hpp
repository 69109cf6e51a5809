// What the manual's code takes for granted.
#pragma once

#include <cstdlib>
#include <iostream>

#include <fusile/compiled.hpp>
#include <fusile/fusile.hpp>

namespace fu = fusile;

extern fu::Tensor a, b, w, x, y, keys, bins, weights, mean, variance, loss, initial;
fu::Tensor step(const fu::Tensor&);
fu::Tensor cube_by_kernel(const fu::Tensor&);
std::function<fu::Tensor(const fu::Tensor&, const fu::Tensor&)> matmul_with(int tile);

using Model = std::vector<fu::Tensor>;
Model initial_model();
fu::Tensor loss_of(const Model&, const fu::Tensor& x, const fu::Tensor& y);
extern std::vector<std::pair<fu::Tensor, fu::Tensor>> batches;
decltype(batches) batches_of(int rank, int size);
extern fu::Tensor inputs;

extern struct CUstream_st* stream;
extern float *scores, *chances;
extern std::int64_t rows, columns;
void launch_producer(float*, CUstream_st*);
void launch_consumer(float*, CUstream_st*);

fusile_parallel_for my_parallel_for;
extern int my_pool;
extern fusile::View<float, 32, 784> gpu_x;
extern fusile::View<float, 784, 10> gpu_w;
extern fusile::View<float, 32, 10> gpu_out;
