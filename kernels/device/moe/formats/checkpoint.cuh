// Reads quantised matrices in the layouts that checkpoints have.
#pragma once

#include "../../../abi/experts.hpp"

namespace cubinet::kernels::experts {

// One row of one expert in the checkpoint.
class SourceRow {
 public:
  __device__ SourceRow(const PackExperts& pack, int expert, int row)
      : pack_(pack), n_(pack.matrix.n), k_(pack.matrix.k), expert_(expert), row_(row) {}

  __device__ uint32_t value(int column) const {
    const uint32_t* values = pack_.values + expert_ * n_ * (k_ / 8);
    if (pack_.checkpoint == Checkpoint::awq) return of_row(values[column * (n_ / 8) + row_ / 8]);
    const uint32_t word =
        values[row_major() ? row_ * (k_ / 8) + column / 8 : column / 8 * n_ + row_];
    return word >> column % 8 * 4 & 15;
  }

  // Weights of 8 bits are always row-major.
  __device__ uint32_t byte(int column) const {
    return reinterpret_cast<const uint8_t*>(pack_.values)[(expert_ * n_ + row_) * k_ + column];
  }

  __device__ int group_size() const { return pack_.group_size; }

  // `tile` tells an up from a gate.
  __device__ float global_scale(int tile) const {
    const float stored = pack_.global_scales[pack_.matrix.gated ? 2 * expert_ + tile : expert_];
    return pack_.divides ? 1 / stored : stored;
  }

  template <typename Scale>
  __device__ Scale scale(int column) const {
    return static_cast<const Scale*>(pack_.scales)[place_of(column, n_, row_)];
  }

  __device__ uint32_t zero_point(int column) const {
    const uint32_t stored = of_row(pack_.zero_points[place_of(column, n_ / 8, row_ / 8)]);
    return pack_.checkpoint == Checkpoint::gptq ? (stored + 1) % 16 : stored;
  }

 private:
  __device__ bool row_major() const { return pack_.checkpoint == Checkpoint::row_major; }

  __device__ int64_t place_of(int column, int64_t rows, int64_t row) const {
    const int64_t groups = k_ / pack_.group_size;
    const int64_t group = column / pack_.group_size;
    return expert_ * rows * groups + (row_major() ? row * groups + group : group * rows + row);
  }

  // From a word that holds eight rows. AWQ puts the even ones first.
  __device__ uint32_t of_row(uint32_t word) const {
    const int place = pack_.checkpoint == Checkpoint::awq ? row_ % 2 * 4 + row_ % 8 / 2 : row_ % 8;
    return word >> 4 * place & 15;
  }

  const PackExperts& pack_;
  int64_t n_;
  int64_t k_;
  int64_t expert_;
  int64_t row_;
};

}  // namespace cubinet::kernels::experts
