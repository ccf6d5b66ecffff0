#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cache/types/target.h"
#include "compiler/plan/plan.h"

namespace kernary {

/// Below this many elements, waking a CPU thread costs more than it saves.
inline constexpr std::int64_t elements_per_thread = 32768;
/// As in kernels_src/loops/cuda/operands.h.
inline constexpr std::int64_t block_threads = 256;

/// How a plan is looped over on one target. Only a user's `constants` can change a result's bits.
struct Schedule {
  enum class Loop : std::uint8_t {
    // For an elementwise op.
    rows,        ///< Vector code along the innermost loop.
    short_rows,  ///< Treats `height` rows of exactly `width` elements as one line.
    tiles,       ///< Transposes tiles of `width` by `height` elements.
    // For a reduction or a row op.
    row_by_row,  ///< Lanes take neighbouring elements of one row. On a GPU, a block of up
    ///< to `width` threads holds `unroll` steps of its rows in registers.
    across_rows,       ///< Lanes take neighbouring rows: on a CPU, `width` of them at a time.
    interleaved_rows,  ///< Up to `width` rows whose elements alternate in memory.
    narrow_rows,       ///< Rows of exactly `width` elements that follow one another.
    items,             ///< For a foreach op.
    steps,             ///< For a general op, whose declaration has its loops.
  };

  // A number is 0 where the loop has no use for it.
  Loop loop = Loop::rows;
  std::int64_t width = 0;
  std::int64_t height = 0;
  std::int64_t lanes = 0;   ///< How many neighbours a GPU thread moves at once.
  std::int64_t unroll = 0;  ///< How many steps a GPU thread takes.
  /// The lengths of row that a CPU kernel has code for.
  std::int64_t shortest = 0;
  std::int64_t longest = 0;
  bool non_temporal = false;  ///< Whether stores bypass the CPU's caches.
  /// The value of each name in a general op's `tune` clause.
  std::map<std::string, std::int64_t> constants{};

  /// Whether the code serves only one of a size's many values.
  [[nodiscard]] bool builds_in_a_size() const {
    return loop == Loop::short_rows || loop == Loop::narrow_rows ||
           (shortest != 0 && shortest == longest);
  }

  friend bool operator==(const Schedule&, const Schedule&) = default;
};

/// The fastest first. The last has no size built in, and no non-temporal stores.
std::vector<Schedule> schedules(const Plan& plan, const Target& target);
/// Those, and then others that may be faster on some machines.
std::vector<Schedule> candidate_schedules(const Plan& plan, const Target& target);

/// "tiles(width=128, height=32, non_temporal)".
std::string to_string(const Schedule& schedule);
/// Throws, naming the column of a mistake.
Schedule parse_schedule(std::string_view text);

}  // namespace kernary
