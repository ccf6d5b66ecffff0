#pragma once

#include <map>
#include <string>

#include "compiler/frontend/catalog.h"

namespace kernary {

/// Resolves each op once, for commands that go through many calls.
class OpsByName {
 public:
  using Ops = std::map<std::string, OpDefinition, std::less<>>;

  explicit OpsByName(Catalog catalog) : catalog_(std::move(catalog)) {}

  const OpDefinition& operator[](const std::string& name) {
    const auto known = used_.find(name);
    return known != used_.end() ? known->second
                                : used_.emplace(name, catalog_.resolve(name)).first->second;
  }
  [[nodiscard]] const Ops& used() const { return used_; }

 private:
  Catalog catalog_;
  Ops used_;
};

}  // namespace kernary
