#pragma once

#include "compiler/codegen/emit.h"

namespace kernary {

/// What a backend prints for each kind of plan. The source is only the generated part.
struct Emitter {
  Lowering (*elementwise)(const Declaration&, LoopNest, const Schedule&);
  Lowering (*rows)(const Declaration&, const RowNest&, const Schedule&);
  Lowering (*items)(const Declaration&, const ForeachItems&, const Schedule&);
};

extern const Emitter cpu_emitter;
extern const Emitter cuda_emitter;

/// A general op says its own loops, so one function serves both backends.
Lowering lower_general(const Declaration& declaration, ShapedCall call, const Schedule& schedule);

}  // namespace kernary
