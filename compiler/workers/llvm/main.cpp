// The program that compiles CPU kernels. compiler/driver/protocol.h says how it is spoken to.
//
//     kernary-llvm-worker LIBRARY...
//     kernary-llvm-worker --precompile TARGET LIBRARY...    is run by the build

#include "compiler/driver/prelude.h"
#include "compiler/workers/llvm/backend.h"
#include "compiler/workers/llvm/disassembler.h"
#include "compiler/workers/llvm/frontend.h"
#include "compiler/workers/llvm/linker.h"
#include "compiler/workers/serve.h"

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): it fails the build.
  using namespace kernary::worker;
  initialize_llvm();
  const std::span arguments(words + 1, count - 1);
  if (arguments.size() > 1 && arguments[0] == std::string_view("--precompile")) {
    Frontend(arguments.subspan(2))
        .save_precompiled(Machine::named(arguments[1]),
                          kernary::prelude_for(kernary::DeviceType::cpu).text);
    return 0;
  }
  Frontend frontend(arguments);
  return kernary::serve([&](const kernary::protocol::Message& request) {
    const Machine machine = Machine::named(request.at(1));
    if (request[0] == "disassemble") return disassemble(request.at(2), machine);
    llvm::LLVMContext context;
    const auto module = frontend.compile(context, machine, request.at(2), request.at(3),
                                         std::span(request).subspan(4));
    return link_image(emit_object(*module, machine));
  });
}
