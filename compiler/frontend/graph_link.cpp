#include "compiler/frontend/graph_link.h"

#include <algorithm>

#include "cache/base/hash.h"
#include "cache/base/text.h"
#include "compiler/frontend/graph_body.h"
#include "compiler/frontend/safetensors.h"

namespace kernary {

std::filesystem::path weights_path(const Declaration& graph) {
  return graph.graph->file.parent_path() / graph.weights_file;
}

std::string link_graph(Declaration& graph, const FindCallee& find) {
  GraphBody body = *graph.graph;
  for_each_call(body, [&](const std::string& name, std::size_t line) {
    if (is_graph_function(name) || body.callees.contains(name)) return;
    try {
      const std::shared_ptr<const OpDefinition> callee = find(name);
      if (!callee->sources()) fail("only a bundle knows {}; load its kernel file", name);
      body.callees.emplace(name, callee);
    } catch (const Error& error) {
      fail_within(fmt::format("{}:{}", body.file.string(), line), error);
    }
  });
  // A digest in the declaration spares each start from reading the whole file.
  body.weights_digest = graph.weights_file.empty() || !graph.weights_digest.empty()
                            ? graph.weights_digest
                            : Safetensors(weights_path(graph)).digest();

  Hasher hasher;
  hasher.add(body.weights_digest);
  for (const auto& [name, callee] : body.callees) {
    hasher.add(name).add(callee->is_built_in() ? "" : callee->source_digest());
    if (callee->is_built_in()) graph.built_ins[name] = callee->revision();
    graph.built_ins.merge(std::map(callee->overloads().front().built_ins));
  }
  // Planning brings these in.
  for (const char* name : {"copy", "packed_conv2d", "packed_linear", "winograd_conv2d"}) {
    const auto op = OpDefinition::built_in(name);
    if (op && (op->name() == "copy" || !graph.weights_file.empty()))
      graph.built_ins[name] = op->revision();
  }
  for (const auto& [name, revision] : graph.built_ins) {
    hasher.add(revision);
    graph.text += fmt::format(" detail::uses({}={})", name, revision);
  }
  graph.graph = std::make_shared<const GraphBody>(std::move(body));
  return hasher.digest();
}

bool uses_outdated_built_in(const Declaration& graph) {
  return std::ranges::any_of(graph.built_ins, [](const auto& used) {
    const auto op = OpDefinition::built_in(used.first);
    return op && op->revision() > used.second;
  });
}

}  // namespace kernary
