#include <cub/cub.cuh>

// Each block replaces its tile by the tile's running sums, divided by their total.
template <typename T, int Threads, int Items>
__global__ void cumulate(T* tiles) {
  using Load = cub::BlockLoad<T, Threads, Items, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Scan = cub::BlockScan<T, Threads>;
  using Store = cub::BlockStore<T, Threads, Items, cub::BLOCK_STORE_WARP_TRANSPOSE>;
  __shared__ union {
    typename Load::TempStorage load;
    typename Scan::TempStorage scan;
    typename Store::TempStorage store;
  } storage;

  T* tile = tiles + size_t{blockIdx.x} * Threads * Items;
  T items[Items];
  T total;
  Load(storage.load).Load(tile, items);
  __syncthreads();
  Scan(storage.scan).InclusiveSum(items, items, total);
  __syncthreads();
  for (T& item : items) item /= total;
  Store(storage.store).Store(tile, items);
}
