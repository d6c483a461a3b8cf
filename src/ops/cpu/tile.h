#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace endprompt::ops::cpu {

/// A view of fp32 elements in which one of the two strides is 1.
struct Matrix {
  float* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride = 1;

  float* row(int64_t index) const { return data + index * row_stride; }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  Matrix block(int64_t top, int64_t left, int64_t height, int64_t width) const {
    return {row(top) + left * column_stride, height, width, row_stride, column_stride};
  }
  Matrix row_block(int64_t top, int64_t height) const { return block(top, 0, height, columns); }
};

/// A row-major scratch matrix that starts on a cache line.
class Tile {
 public:
  Tile(int64_t rows, int64_t columns);

  /// The top left corner.
  Matrix corner(int64_t rows, int64_t columns) const {
    return {data_.get(), rows, columns, stride_};
  }
  /// Copies `source` into the top left corner, and returns that.
  Matrix hold(const Matrix& source) const;

 private:
  std::unique_ptr<float, void (*)(void*)> data_;
  int64_t stride_;
};

/// Copies `source`, of either order, into the row-major `target`.
void copy(const Matrix& source, const Matrix& target);

/// c = a b, or c += a b, on the calling thread, for row-major operands that fit its cache. It is
/// oneDNN's microkernel, which LibTorch generates for each shape at first use.
void multiply_tiles(const Matrix& c, const Matrix& a, const Matrix& b, bool accumulate);

}  // namespace endprompt::ops::cpu
