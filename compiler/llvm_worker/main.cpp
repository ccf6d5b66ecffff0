// The program that compiles CPU kernels. compiler/protocol.h says how it is spoken to.

#include "compiler/llvm_worker/backend.h"
#include "compiler/llvm_worker/disassembler.h"
#include "compiler/llvm_worker/frontend.h"
#include "compiler/llvm_worker/linker.h"
#include "compiler/serve.h"

int main() {
  using namespace kernary::worker;
  initialize_llvm();
  Frontend frontend;
  return kernary::serve([&](const kernary::protocol::Message& request) {
    const Machine machine = Machine::named(request.at(1));
    if (request[0] == "disassemble") return disassemble(request.at(2), machine);
    llvm::LLVMContext context;
    const auto module = frontend.compile(context, machine, request.at(2), request.at(3),
                                         std::span(request).subspan(4));
    return link_image(emit_object(*module, machine));
  });
}
