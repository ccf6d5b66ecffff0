// Follows the headers that a kernel file includes, and makes libcu++ its standard library.
#pragma once

#include <cuda/std/type_traits>
#include <cuda/std/utility>

// What device code can use of <cub/cub.cuh>.
#ifdef KERNARY_WANTS_CUB
#include <cub/block/block_adjacent_difference.cuh>
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_rank.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_shuffle.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_exchange.cuh>
#include <cub/warp/warp_load.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cub/warp/warp_store.cuh>
#endif

#ifdef KERNARY_WANTS_ALGORITHM
#if __has_include(<cuda/std/algorithm>)
#include <cuda/std/algorithm>
#else
#include <cuda/std/__algorithm_>
#endif
#endif

namespace kernary::std {

using namespace ::cuda::std;
// NVRTC has its own of these two.
using ::cuda::std::forward;
using ::cuda::std::move;

}  // namespace kernary::std
