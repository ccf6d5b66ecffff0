#include "compiler/driver/prelude.h"

#include <algorithm>

#include "cache/base/text.h"
#include "compiler/driver/protocol.h"
#include "compiler/frontend/directives.h"
#include "compiler/frontend/embedded.h"

namespace kernary {
namespace {

/// Whether the file's opening comment ends with "Wanted by:" and one of the words, or its f32 form.
bool is_wanted(const EmbeddedFile& file, const WordSet& words) {
  constexpr std::string_view label = "// Wanted by:";
  const std::string_view comment = file.content.substr(0, file.content.find("#pragma once"));
  const std::size_t at = comment.find(label);
  if (at == std::string_view::npos) return false;
  std::string listed(comment.substr(at + label.size()));
  std::ranges::replace(listed, '\n', ' ');
  return std::ranges::any_of(split(listed, ' '), [&](std::string_view name) {
    return words.contains(name) || words.contains(fmt::format("{}f", name));
  });
}

std::string cuda_include(const std::string& header) {
  // These two would bring in host code, or lack what is needed in some versions.
  if (header == "cub/cub.cuh") return "#define KERNARY_WANTS_CUB\n";
  if (header == "algorithm") return "#define KERNARY_WANTS_ALGORITHM\n";
  return fmt::format("#include <{}{}>\n",
                     library_of(header) == Library::standard ? "cuda/std/" : "", header);
}

std::string library_includes(const Sources& sources, DeviceType device) {
  std::string text;
  for (const std::string& header : sources.library_headers()) {
    if (library_of(header) == Library::prelude) continue;
    if (device == DeviceType::cuda) {
      text += cuda_include(header);
    } else if (library_of(header) == Library::standard) {
      text += fmt::format("#include <{}>\n", header);
    }
  }
  return text;
}

/// Keeps a kernel file's own functions from hiding the library's of the same name.
std::string overload_declarations(const Sources& sources, DeviceType device) {
  std::string text;
  for (const auto& [scope, names] : sources.plain_functions()) {
    for (const std::string& name : names) {
      if (is_in_prelude("std::" + name) && !name.starts_with("mem")) {
        text += fmt::format("namespace {} {{ using ::kernary::{}; }}\n", scope, name);
      } else if (device == DeviceType::cuda &&
                 (name.starts_with("atomic") || name.starts_with("make_"))) {
        // CUDA may have no such function, so one is declared that nothing can call.
        text += fmt::format("void {1}(struct KernaryNever);\nnamespace {0} {{ using ::{1}; }}\n",
                            scope, name);
      }
    }
  }
  return text;
}

}  // namespace

void FlatSource::append(const std::filesystem::path& path) {
  const EmbeddedFile* file = find_embedded(path.native());
  if (file == nullptr || !files.insert(path).second) return;
  std::string content(file->content);
  for (const Directive& directive : find_directives(file->content)) {
    if (directive.text.starts_with("include \"")) {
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

std::string beyond_prelude(const FlatSource& prelude, const Program& program, bool has_headers) {
  const Sources& sources = *program.sources;
  const bool is_cuda = program.target.device_type() == DeviceType::cuda;
  FlatSource more{.files = prelude.files};
  if (is_cuda) {
    WordSet words;
    add_words(program.source, words);
    for (const Sources::File& file : sources.files()) add_words(file.content, words);
    for (const EmbeddedFile& file : embedded_files()) {
      if (is_wanted(file, words)) more.append(file.path);
    }
  }
  more.append(program.templates);
  if (const std::string includes = library_includes(sources, program.target.device_type());
      has_headers && !includes.empty()) {
    more.append("prelude/standard.h");
    more.text += fmt::format("#line 1 \"{}\"\n{}", protocol::main_path, includes);
    more.append(is_cuda ? "loops/cuda/libraries.h" : "loops/cpu/libraries.h");
    if (sources.library_headers().contains("algorithm")) more.append("loops/common/sort.h");
  }
  if (!sources.library_headers().empty()) more.append("prelude/macros.h");
  if (is_cuda) more.append("loops/cuda/authors_kernels.h");
  return std::move(more.text) + overload_declarations(sources, program.target.device_type());
}

}  // namespace kernary
