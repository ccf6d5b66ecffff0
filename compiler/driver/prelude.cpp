#include "compiler/driver/prelude.h"

#include "cache/base/text.h"
#include "compiler/frontend/directives.h"
#include "compiler/frontend/embedded.h"

namespace kernary {

void FlatSource::append(const std::filesystem::path& path) {
  const EmbeddedFile* file = find_embedded(path.native());
  if (file == nullptr || !files.insert(path).second) return;
  std::string content(file->content);
  for (const Directive& directive : find_directives(file->content)) {
    if (directive.text.starts_with("include")) {
      append((path.parent_path() / split(directive.text, '"').back()).lexically_normal());
    } else if (directive.text != "pragma once") {
      continue;
    }
    content.replace(directive.begin, directive.end - directive.begin,
                    directive.end - directive.begin, ' ');
  }
  text += fmt::format("#line 1 \"{}{}\"\n{}", embedded_root, file->path, content);
}

FlatSource prelude_for(DeviceType device) {
  FlatSource prelude;
  prelude.append(device == DeviceType::cuda ? "loops/cuda/prelude.h" : "loops/cpu/prelude.h");
  return prelude;
}

}  // namespace kernary
