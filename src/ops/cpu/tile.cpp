#include "ops/cpu/tile.h"

#include <algorithm>
#include <new>

#include <ATen/native/CPUBlas.h>
#include <fbgemm/Utils.h>

#include "endprompt/base/math.h"

namespace endprompt::ops::cpu {

Tile::Tile(int64_t rows, int64_t columns)
    : data_(
          static_cast<float*>(std::aligned_alloc(64, round_up(rows * columns, 16) * sizeof(float))),
          std::free),
      stride_(columns) {
  if (!data_) throw std::bad_alloc();
}

Matrix Tile::hold(const Matrix& source) const {
  const Matrix target = corner(source.rows, source.columns);
  copy(source, target);
  return target;
}

void copy(const Matrix& source, const Matrix& target) {
  if (source.column_stride == 1 || source.columns == 1) {
    for (int64_t i = 0; i < source.rows; ++i) {
      std::copy_n(source.row(i), source.columns, target.row(i));
    }
  } else {
    fbgemm::transpose_simd<float>(source.columns, source.rows, source.data, source.column_stride,
                                  target.data, target.row_stride);
  }
}

void multiply_tiles(const Matrix& c, const Matrix& a, const Matrix& b, bool accumulate) {
  at::native::cpublas::brgemm(c.rows, c.columns, a.columns, a.row_stride, b.row_stride,
                              c.row_stride, accumulate, a.data, b.data, c.data, /*is_vnni=*/false);
}

}  // namespace endprompt::ops::cpu
