#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/emit.h"
#include "compiler/codegen/launch_writer.h"

namespace kernary {

/// The least power of two that is `count` or more, up to `most`.
Expr power_of_two_for(const Expr& count, std::int64_t most);

/// The parts of a reduction's or a row op's kernels that every backend writes alike.
class RowKernels {
 public:
  RowKernels(const Declaration& declaration, RowNest planned, const Schedule& schedule);

  /// If lanes take neighbouring rows, the innermost loop over rows is brought to the front.
  [[nodiscard]] const RowNest& rows() const { return rows_; }
  [[nodiscard]] bool is_across() const { return is_across_; }
  [[nodiscard]] bool is_reduction() const;
  /// None is 0, so that a position can be found by division. An empty row counts as one position.
  [[nodiscard]] std::vector<Expr> loop_sizes() const;
  /// Across rows, the product of the other loops over rows.
  [[nodiscard]] Expr rows_outside_loop_0() const;

  /// "Split{…}", for a reduction whose rows have so many parts.
  static std::string split(LaunchWriter& writer, const Expr& parts);

  /// What tells apart the kernels that a GPU has for rows of different lengths.
  struct Flavour {
    std::string_view suffix;
    std::int64_t most_threads = block_threads;
    std::int64_t held_inputs = 0;  ///< How many may stay in registers.
  };

  /// Adds a kernel that reads the rows. `start` is a call of a template, up to the body.
  void add_main(LaunchWriter& writer, std::string_view start, const Flavour& flavour);
  void add_main(LaunchWriter& writer, std::string_view start) { add_main(writer, start, {}); }
  /// Adds the kernel that finishes a reduction if its rows have several parts.
  void add_join(LaunchWriter& writer, std::string_view start, const Expr& parts);

  /// `folder` is the backend's, under loops/.
  Lowering finish(std::string_view folder) &&;

 private:
  std::string body_and_outputs(LaunchWriter& writer) const;
  void add_kernel(LaunchWriter& writer, std::string_view call, const Flavour& flavour);

  const Declaration& declaration_;
  RowNest rows_;
  Schedule schedule_;
  bool is_across_;
  Lowering lowering_;
};

}  // namespace kernary
